package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

const maxSystemFileBytes = 16 << 20

// readSystemFile reads a file of the image, which may have put a pipe or a device in its place.
func readSystemFile(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSystemFileBytes {
		return "", fmt.Errorf("%s is not a plain file of up to %d bytes", path, maxSystemFileBytes)
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return string(content), err
}

const smallestBlock = 1024

// overwrite is for content that fits in the block that the file has. One write then needs no space, no new inode and
// no flush, which would be much of a restore's time.
func overwrite(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(content)
	return err
}

// editFile replaces a file in one step, so a full disk loses nothing. It writes only if the content changes.
func editFile(path string, edit func(old string) string) error {
	old, err := readSystemFile(path)
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	content := edit(old)
	if content == old {
		return nil
	}
	if old != "" && len(content) >= len(old) && len(content) <= smallestBlock && overwrite(path, content) == nil {
		return nil
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := path + ".paddock-new"
	_ = os.Remove(draft)
	if err = os.WriteFile(draft, []byte(content), 0o644); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

package main

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const capabilities = "security.capability"

// packSources writes what the patterns match as an archive of the kind "copy". A folder stands for what is in it.
func packSources(output io.Writer, patterns []string) error {
	var sources []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Clean("/" + pattern))
		if len(matches) == 0 {
			return fmt.Errorf("%q matches nothing there", pattern)
		}
		sources = append(sources, matches...)
	}
	archive, linked := tar.NewWriter(output), map[uint64]string{}
	if len(sources) > 1 || isFolder(sources[0]) {
		if err := archive.WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeDir}); err != nil {
			return err
		}
	}
	for _, source := range sources {
		root, err := filepath.EvalSymlinks(source)
		if err != nil {
			return err
		}
		if err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err != nil || path == root && info.IsDir() || path == templatePath || info.Mode()&fs.ModeSocket != 0 {
				return err
			}
			name, _ := filepath.Rel(root, path)
			if path == root {
				name = filepath.Base(source)
			}
			return packEntry(archive, path, name, info, linked)
		}); err != nil {
			return err
		}
	}
	return archive.Close()
}

func packEntry(archive *tar.Writer, path, name string, info fs.FileInfo, linked map[uint64]string) error {
	target, _ := os.Readlink(path)
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, header.Format = name, tar.FormatPAX
	if stat := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() && stat.Nlink > 1 {
		if first := linked[stat.Ino]; first != "" && first != name {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		}
		linked[stat.Ino] = name
	}
	if header.Typeflag != tar.TypeReg {
		return archive.WriteHeader(header)
	}
	value := make([]byte, 64)
	if size, err := syscall.Getxattr(path, capabilities, value); err == nil {
		header.PAXRecords = map[string]string{xattrPrefix + capabilities: string(value[:size])}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

package main

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const (
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// An unpacker writes a tar archive to the disk.
type unpacker struct {
	// "layer" is a layer of an image. "tree" goes into the destination folder. So does "copy" if its first entry is ".";
	// otherwise it has one file, and the destination may be that file's new name.
	Kind        string `json:"kind"`
	Destination string `json:"destination"`
	// Both replace what the archive says.
	Owner string `json:"owner"`
	Mode  string `json:"mode"`

	uid, gid int
	// What this archive wrote, and the folders above. A whiteout hides only what was there before.
	written map[string]bool
	buffer  []byte
}

func (u *unpacker) unpack(input io.Reader) error {
	if err := u.findOwner(); err != nil {
		return err
	}
	u.written, u.buffer = map[string]bool{}, make([]byte, 1<<16)
	archive := tar.NewReader(input)
	folderTimes := map[string]syscall.Timespec{}
	for first := true; ; first = false {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		if err != nil {
			return fmt.Errorf("the archive is damaged: %w", err)
		}
		path := u.pathOf(header.Name)
		renamed := first && u.Kind == "copy" && header.Typeflag != tar.TypeDir && !strings.HasSuffix(u.Destination, "/") && !isFolder(u.Destination)
		if renamed {
			path = u.Destination
		}
		if header.Typeflag == tar.TypeXGlobalHeader || isMountPoint(path) {
			continue
		}
		if u.Kind != "layer" && !renamed && path == u.pathOf(".") {
			err = u.makeFolders(path)
		} else if u.Kind == "layer" && strings.HasPrefix(filepath.Base(path), whiteout) {
			err = u.hide(path)
		} else if err = u.place(path, header, archive); header.Typeflag == tar.TypeDir {
			folderTimes[path] = syscall.NsecToTimespec(header.ModTime.UnixNano())
		}
		if err != nil {
			return err
		}
	}
	for path, time := range folderTimes {
		_ = syscall.UtimesNano(path, []syscall.Timespec{time, time})
	}
	_, err := io.Copy(io.Discard, input)
	return err
}

// pathOf keeps a name with ".." inside the destination.
func (u *unpacker) pathOf(name string) string {
	return filepath.Join(u.Destination, filepath.Clean("/"+name))
}

func (u *unpacker) findOwner() error {
	if u.Owner == "" {
		return nil
	}
	owner := u.Owner
	if _, err := strconv.ParseUint(owner, 10, 32); err == nil {
		owner += ":" + owner
	}
	found, _, err := lookUpUser(owner)
	if err == nil {
		u.uid, u.gid = int(found.Uid), int(found.Gid)
	}
	return err
}

func (u *unpacker) makeFolders(path string) error {
	if u.written[path] && isFolder(path) || path == "/" {
		return nil
	}
	if err := u.makeFolders(filepath.Dir(path)); err != nil {
		return err
	}
	u.written[path] = true
	if isFolder(path) {
		return nil
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return os.Lchown(path, u.uid, u.gid)
}

func (u *unpacker) hide(marker string) error {
	folder, name := filepath.Dir(marker), filepath.Base(marker)
	if name == opaqueWhiteout {
		return u.removeOlder(folder)
	}
	path := filepath.Join(folder, name[len(whiteout):])
	if filepath.Dir(path) != folder || path == folder || u.written[path] || isMountPoint(path) {
		return nil
	}
	return os.RemoveAll(path)
}

func (u *unpacker) removeOlder(folder string) (err error) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); !u.written[path] && !isMountPoint(path) {
			err = os.RemoveAll(path)
		} else if entry.IsDir() {
			err = u.removeOlder(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) place(path string, header *tar.Header, content io.Reader) error {
	if err := u.makeFolders(filepath.Dir(path)); err != nil {
		return err
	}
	u.written[path] = true
	old, missing := os.Lstat(path)
	wantsFolder := header.Typeflag == tar.TypeDir
	switch {
	case missing != nil || wantsFolder && old.IsDir():
	case u.Kind != "layer" && wantsFolder && isFolder(path):
		// A link such as /lib stays one.
		return nil
	case path == "/" || u.Kind != "layer" && old.IsDir():
		return fmt.Errorf("%q is a folder, and a file cannot replace it", path)
	default:
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := u.create(path, header, content); err != nil || header.Typeflag == tar.TypeLink {
		return err
	}
	return u.setMetadata(path, header)
}

var deviceKinds = map[byte]uint32{tar.TypeChar: syscall.S_IFCHR, tar.TypeBlock: syscall.S_IFBLK, tar.TypeFifo: syscall.S_IFIFO}

func (u *unpacker) create(path string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return os.MkdirAll(path, 0o700)
	case tar.TypeSymlink:
		return os.Symlink(header.Linkname, path)
	case tar.TypeLink:
		return os.Link(u.pathOf(header.Linkname), path)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		device := header.Devminor&0xff | header.Devmajor<<8 | header.Devminor>>8<<20
		return os.NewSyscallError("mknod", syscall.Mknod(path, deviceKinds[header.Typeflag], int(device)))
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{content}, u.buffer)
	return err
}

// setMetadata changes the owner first, because that clears the set-uid bit and the capabilities.
func (u *unpacker) setMetadata(path string, header *tar.Header) error {
	uid, gid, mode := header.Uid, header.Gid, header.Mode
	if u.Owner != "" {
		uid, gid = u.uid, u.gid
	}
	if u.Mode != "" {
		mode, _ = strconv.ParseInt(u.Mode, 8, 32)
	}
	if err := os.Lchown(path, uid, gid); err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	if err := syscall.Chmod(path, uint32(mode&0o7777)); err != nil {
		return os.NewSyscallError("chmod", err)
	}
	for key, value := range header.PAXRecords {
		if strings.HasPrefix(key, xattrPrefix) {
			// Other systems' archives have attributes that Linux does not know.
			_ = syscall.Setxattr(path, key[len(xattrPrefix):], []byte(value), 0)
		}
	}
	return os.Chtimes(path, header.ModTime, header.ModTime)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isMountPoint also holds below one. The running machine needs these folders as they are.
func isMountPoint(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return top == "proc" || top == "sys" || top == "dev"
}

package main

import (
	"encoding/binary"
	"io"
	"os"
	"syscall"
	"unsafe"
)

const (
	superblockOffset = 1024
	ext4ResizeFS     = 0x40086610
)

// growDisk makes the file system as large as the disk, which the host may have lengthened.
func growDisk() error {
	disk, err := os.Open(rootDisk)
	if err != nil {
		return err
	}
	defer disk.Close()
	superblock := make([]byte, 28)
	if _, err := disk.ReadAt(superblock, superblockOffset); err != nil {
		return err
	}
	size, err := disk.Seek(0, io.SeekEnd)
	blocks := uint64(size) >> (10 + binary.LittleEndian.Uint32(superblock[24:]))
	if err != nil || blocks <= uint64(binary.LittleEndian.Uint32(superblock[4:])) {
		return err
	}
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	// Under noinit_itable the kernel writes zeros over every new inode table, which would fill the sparse disk.
	remount := func(option string) { warn(syscall.Mount("", "/", "", syscall.MS_REMOUNT|syscall.MS_NOATIME, option)) }
	remount("init_itable")
	defer remount("noinit_itable")
	return ioctl(root.Fd(), ext4ResizeFS, unsafe.Pointer(&blocks))
}

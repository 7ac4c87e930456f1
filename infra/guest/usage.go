package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// guestUsage is what only the guest's kernel knows.
type guestUsage struct {
	MemoryTotalBytes  uint64 `json:"memoryTotalBytes,string"`
	MemoryUsedBytes   uint64 `json:"memoryUsedBytes,string"`
	MemoryCachedBytes uint64 `json:"memoryCachedBytes,string"`
	DiskTotalBytes    uint64 `json:"diskTotalBytes,string"`
	DiskUsedBytes     uint64 `json:"diskUsedBytes,string"`
}

func readUsage() (*guestUsage, error) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return nil, err
	}
	memory := map[string]uint64{}
	for _, fields := range records(string(text), 2) {
		kib, _ := strconv.ParseUint(strings.Trim(fields[1], " kB"), 10, 64)
		memory[fields[0]] = kib << 10
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs("/", &disk); err != nil {
		return nil, err
	}
	return &guestUsage{
		MemoryTotalBytes:  memory["MemTotal"],
		MemoryUsedBytes:   memory["MemTotal"] - min(memory["MemTotal"], memory["MemAvailable"]),
		MemoryCachedBytes: memory["Cached"] + memory["Buffers"],
		DiskTotalBytes:    disk.Blocks * uint64(disk.Bsize),
		DiskUsedBytes:     (disk.Blocks - disk.Bfree) * uint64(disk.Bsize),
	}, nil
}

package main

import (
	"bytes"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// The limits count looks and not time, so that they hold on a host that gives the guest little CPU.
const (
	lookPause = 5 * time.Millisecond
	// One look could miss work that passes from one child to another.
	quietLooks = 2
	// For children that are merely busy, as a server is while it starts.
	busyLooks = 50
	// For a child that works through the rest of a pipe, as tee does in `exec > >(tee log)`.
	filterLooks = 6000

	pollHangUp = 0x10
)

// awaitLateOutput runs once the command's first process has ended. It returns when no child holds the output's pipes,
// or when those that do have come to rest or have been busy for too long.
func (p *process) awaitLateOutput() {
	for quiet, looks := 0, 0; quiet < quietLooks && looks < filterLooks && p.output.hasWriters(); {
		if p.output.hasUnread() || anyIsRunning(p.cgroup.members("cgroup.threads")) {
			quiet = 0
		} else {
			quiet++
		}
		if looks >= busyLooks && !p.hasFilter() {
			return
		}
		// A slow reader must not use up a filter's time.
		if looks < busyLooks || !p.output.isHeldBack() {
			looks++
		}
		time.Sleep(lookPause)
	}
}

func anyIsRunning(threads []string) bool {
	for _, id := range threads {
		// The state follows the name, which is in brackets. "D" is a wait for the disk.
		stat, _ := os.ReadFile("/proc/" + id + "/stat")
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			return true
		}
	}
	return false
}

// hasFilter tells whether a child's standard input is a pipe of the command's own making that nobody writes to any more.
func (p *process) hasFilter() bool {
	for _, pid := range p.cgroup.members("cgroup.procs") {
		path := "/proc/" + pid + "/fd/0"
		if name, _ := os.Readlink(path); !strings.HasPrefix(name, "pipe:") || name == p.inputName {
			continue
		}
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC|syscall.O_NOCTTY, 0)
		if err != nil {
			continue
		}
		ended := isHungUp(uintptr(fd))
		_ = syscall.Close(fd)
		if ended {
			return true
		}
	}
	return false
}

func (o *output) hasWriters() bool {
	return o.anyPipe(func(fd uintptr) bool { return !isHungUp(fd) })
}

func (o *output) hasUnread() bool {
	return o.anyPipe(func(fd uintptr) bool { return unreadBytes(fd) > 0 })
}

func (o *output) isHeldBack() bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.roomIn(0) == 0 || o.roomIn(1) == 0
}

// anyPipe passes over a pipe that its pump has closed.
func (o *output) anyPipe(holds func(fd uintptr) bool) (found bool) {
	for _, pipe := range o.pipes {
		_ = withDescriptor(pipe, func(fd uintptr) error {
			found = found || holds(fd)
			return nil
		})
	}
	return found
}

// isHungUp tells whether a pipe's last writer has gone.
func isHungUp(fd uintptr) bool {
	poll := struct {
		fd               int32
		events, returned int16
	}{fd: int32(fd)}
	_, _, _ = syscall.Syscall(syscall.SYS_POLL, uintptr(unsafe.Pointer(&poll)), 1, 0)
	return poll.returned&pollHangUp != 0
}

func unreadBytes(fd uintptr) (count int32) {
	_ = ioctl(fd, syscall.TIOCINQ, unsafe.Pointer(&count))
	return count
}

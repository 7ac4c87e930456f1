package main

import (
	"syscall"
	"time"
)

// A frame costs far more than its bytes. So a command that writes in bulk gets a wider pipe, and a moment to fill it.
const (
	bulkBytes = 4096
	bulkPause = 2 * time.Millisecond
)

// Takes what background children write after their command's end. Nothing reads it.
var discarded [64 << 10]byte

// pump runs until the pipe's last writer has gone, so that a background child never meets a broken pipe.
func (o *output) pump(i int) {
	defer o.pipes[i].Close()
	o.failOn(func() { o.pumpUntilClosed(i) })
}

func (o *output) pumpUntilClosed(i int) {
	raw, err := o.pipes[i].SyscallConn()
	for open, widened := true, false; open && err == nil; {
		err = raw.Read(func(fd uintptr) bool {
			size, err := o.readPipe(i, fd)
			if size >= bulkBytes && !widened {
				_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETPIPE_SZ, maxOutputBytes)
				widened = true
			}
			if size >= bulkBytes && size < maxOutputBytes/2 {
				time.Sleep(bulkPause)
			}
			open = size > 0 || err == syscall.EINTR
			return err != syscall.EAGAIN
		})
	}
}

func (o *output) readPipe(i int, fd uintptr) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for !o.ended {
		if room := o.roomIn(i); room > 0 {
			size, err := o.rings[i].fill(fd, room)
			if size > 0 {
				o.wakeReaders()
			}
			return size, err
		}
		if len(o.readers) == 0 && o.waiting == nil {
			o.startWaiting()
		}
		o.room.Wait()
	}
	return syscall.Read(int(fd), discarded[:])
}

// end takes what the pipes hold now, which is all that the ended command wrote. A ring has room for it past the window.
func (o *output) end() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for i, pipe := range o.pipes {
		if raw, err := pipe.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				left := unreadBytes(fd)
				if o.isTerminal {
					// A terminal holds less than this, and counts only part of it.
					left = maxOutputBytes
				}
				for size := 1; left > 0 && size > 0; left -= int32(size) {
					size, _ = o.rings[i].fill(fd, uint64(left))
				}
			})
		}
	}
	o.ended = true
	o.stopWaiting()
	o.room.Broadcast()
	o.wakeReaders()
}

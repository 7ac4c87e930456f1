package main

import "syscall"

// A ring holds the latest bytes of a stream, from offset start to end. Its memory is mapped outside Go's heap, so a
// page costs nothing until it is written and goes back to the guest on release.
type ring struct {
	memory     []byte
	start, end uint64
}

// outputCapacity is the size of a ring: 8 MiB, or half of that in a small guest.
func outputCapacity() int {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) == nil && info.Totalram*uint64(info.Unit) < 256<<20 {
		return 4 << 20
	}
	return 8 << 20
}

func (r *ring) allocate(capacity int) (err error) {
	const flags = syscall.MAP_PRIVATE | syscall.MAP_ANONYMOUS | syscall.MAP_NORESERVE
	if r.memory, err = syscall.Mmap(-1, 0, capacity, syscall.PROT_READ|syscall.PROT_WRITE, flags); err == nil {
		// A huge page would turn the first byte into 2 MiB.
		_ = syscall.Madvise(r.memory, syscall.MADV_NOHUGEPAGE)
		// The start of a command would copy its page tables.
		_ = syscall.Madvise(r.memory, syscall.MADV_DONTFORK)
	}
	return err
}

// span is the memory of up to limit bytes from an offset on. It stops where the ring wraps.
func (r *ring) span(offset, limit uint64) []byte {
	rest := r.memory[offset%uint64(len(r.memory)):]
	return rest[:min(uint64(len(rest)), limit)]
}

// fill adds the bytes of one read, over the oldest ones.
func (r *ring) fill(fd uintptr, limit uint64) (int, error) {
	size, err := syscall.Read(int(fd), r.span(r.end, limit))
	if size > 0 {
		r.end += uint64(size)
		r.start = max(r.start, r.end-min(r.end, uint64(len(r.memory))))
	}
	return size, err
}

func (r *ring) release() {
	if r.memory != nil {
		_ = syscall.Munmap(r.memory)
	}
	r.memory, r.start = nil, r.end
}

package main

import "hash/crc32"

const rememberedWrites = 4096

// inputHistory remembers the latest writes of a command's input by their checksums. It tells a repeated write from other
// bytes that are sent for the same offset, which would otherwise be dropped as a repeat.
type inputHistory struct {
	// The offset after the last write.
	end    uint64
	writes []pastWrite
}

type pastWrite struct {
	size, checksum uint32
}

func (h *inputHistory) add(data []byte) {
	if len(data) == 0 {
		return
	}
	if len(h.writes) == rememberedWrites {
		h.writes = h.writes[1:]
	}
	h.writes = append(h.writes, pastWrite{uint32(len(data)), crc32.ChecksumIEEE(data)})
	h.end += uint64(len(data))
}

// unwritten takes the repeated writes off the front of data. It is not ok if data differs from them, or begins or ends
// inside one.
func (h *inputHistory) unwritten(offset uint64, data []byte) (rest []byte, ok bool) {
	first, at := len(h.writes), h.end
	for first > 0 && at > offset {
		first--
		at -= uint64(h.writes[first].size)
	}
	if at != offset {
		return nil, false
	}
	for _, past := range h.writes[first:] {
		if len(data) == 0 {
			break
		}
		if len(data) < int(past.size) || crc32.ChecksumIEEE(data[:past.size]) != past.checksum {
			return nil, false
		}
		data = data[past.size:]
	}
	return data, true
}

package main

import (
	"encoding/binary"
	"sync"
)

const outputStart = headerBytes + offsetBytes

var framePool = sync.Pool{New: func() any { return new([outputStart + maxOutputBytes]byte) }}

// A reader is one stream of a command's output to the host.
type reader struct {
	sent, acknowledged offsets
	// Holds a token when there may be something to send.
	news chan struct{}
}

func (o *output) attach(from offsets) *reader {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	r := &reader{sent: from, news: make(chan struct{}, 1)}
	for i := range from {
		r.acknowledged[i] = max(from[i], o.rings[i].start)
	}
	o.readers[r] = true
	o.stopWaiting()
	o.settle()
	return r
}

func (o *output) detach(r *reader) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	delete(o.readers, r)
	o.settle()
}

func (o *output) acknowledge(r *reader, upTo offsets) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for i := range upTo {
		r.acknowledged[i] = max(r.acknowledged[i], upTo[i])
	}
	o.settle()
}

func (o *output) wakeReaders() {
	for r := range o.readers {
		select {
		case r.news <- struct{}{}:
		default:
		}
	}
}

// send streams the output until the command has ended and the reader has all of it.
func (o *output) send(c *call, r *reader) error {
	for {
		moved, ended, err := o.sendFrames(c, r)
		if err == nil {
			err = o.failure()
		}
		if err != nil || (ended && !moved) {
			return err
		}
		select {
		case a := <-c.acknowledged:
			o.acknowledge(r, offsets{a.StdoutOffset, a.StderrOffset})
		case <-r.news:
		case <-c.hungUp:
			return errHungUp
		}
	}
}

// sendFrames sends up to one frame of each stream, so that neither starves the other.
func (o *output) sendFrames(c *call, r *reader) (moved, ended bool, err error) {
	buffer := framePool.Get().(*[outputStart + maxOutputBytes]byte)
	defer framePool.Put(buffer)
	ended = true
	for i, kind := range [2]byte{stdoutFrame, stderrFrame} {
		frame, final := o.nextFrame(r, i, buffer[:])
		ended = ended && final
		if frame != nil && err == nil {
			moved, err = true, writeFrame(c, kind, frame)
		}
	}
	return moved, ended, err
}

func (o *output) nextFrame(r *reader, i int, buffer []byte) (frame []byte, ended bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	ring := &o.rings[i]
	if r.sent[i] >= ring.end {
		return nil, o.ended
	}
	offset, size := max(r.sent[i], ring.start), 0
	if offset < ring.end {
		size = copy(buffer[outputStart:], ring.span(offset, ring.end-offset))
	}
	binary.BigEndian.PutUint64(buffer[headerBytes:], offset)
	r.sent[i] = offset + uint64(size)
	if r.sent[i] < ring.end || o.ended {
		o.wakeReaders()
	}
	return buffer[:outputStart+size], o.ended
}

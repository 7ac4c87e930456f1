package main

import (
	"os"
	"sync"
	"time"
)

// How long a command waits for a reader to come back. Tests shorten it.
var patience = 60 * time.Second

// offsets has a position in stdout and one in stderr.
type offsets [2]uint64

// output moves a command's two pipes into rings, no faster than its readers acknowledge.
type output struct {
	mutex sync.Mutex
	// Signalled when a pump may have room again.
	room    *sync.Cond
	pipes   [2]*os.File
	rings   [2]ring
	readers map[*reader]bool
	// The slowest reader's position, which stays when the last one leaves.
	held offsets
	// Runs while the command is blocked with no reader. When it fires, the command is abandoned until the next one.
	waiting                    *time.Timer
	detached, abandoned, ended bool
	// Set when the rings are to be released as soon as nobody reads them.
	unwanted bool
	// The first pipe is then the terminal, and there is no second.
	isTerminal bool
	// Set by a panic that may have lost output. Every stream then ends with it.
	fault error
}

func newOutput(pipes [2]*os.File, capacity int, detached bool) (*output, error) {
	o := &output{pipes: pipes, readers: map[*reader]bool{}, detached: detached}
	o.room = sync.NewCond(&o.mutex)
	for i := range o.rings {
		if err := o.rings[i].allocate(capacity); err != nil {
			o.release()
			return nil, err
		}
	}
	return o, nil
}

// failOn runs work, and fails the readers if it panics.
func (o *output) failOn(work func()) {
	err := recovering(func() error {
		work()
		return nil
	})
	if err != nil {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		o.fault = err
		o.wakeReaders()
	}
}

func (o *output) failure() error {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.fault
}

func (o *output) roomIn(i int) uint64 {
	if o.detached || o.abandoned {
		return windowBytes
	}
	end := o.rings[i].end
	return windowBytes - min(windowBytes, end-min(end, o.held[i]))
}

func (o *output) startWaiting() {
	var timer *time.Timer
	timer = time.AfterFunc(patience, contained(func() {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		if o.waiting == timer {
			o.abandoned = true
			o.room.Broadcast()
		}
	}))
	o.waiting = timer
}

func (o *output) stopWaiting() {
	if o.waiting != nil {
		o.waiting.Stop()
	}
	o.waiting, o.abandoned = nil, false
}

func (o *output) written() (stdout, stderr uint64) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.rings[0].end, o.rings[1].end
}

// keptBytes is the memory that the output will hold once its readers have left.
func (o *output) keptBytes() uint64 {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.unwanted {
		return 0
	}
	return o.rings[0].end - o.rings[0].start + o.rings[1].end - o.rings[1].start
}

// release drops an ended command's output, after its present readers have had it.
func (o *output) release() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.unwanted = true
	o.settle()
}

// settle acts on a change among the readers.
func (o *output) settle() {
	first := true
	for r := range o.readers {
		for i, offset := range r.acknowledged {
			if first || offset < o.held[i] {
				o.held[i] = offset
			}
		}
		first = false
	}
	if o.unwanted && len(o.readers) == 0 {
		o.rings[0].release()
		o.rings[1].release()
	}
	o.room.Broadcast()
}

package main

import (
	"bytes"
	"encoding/binary"
	"math/rand"
	"os"
	"testing"
	"time"
)

const testRing = 4 << 20

// pumped is an output with its pumps running, and the pipes that a command would write to.
func pumped(t *testing.T, detached bool) (*output, [2]*os.File) {
	var ours, theirs [2]*os.File
	for i := range ours {
		ours[i], theirs[i], _ = os.Pipe()
	}
	o, err := newOutput(ours, testRing, detached)
	same(t, err, nil)
	go o.pump(0)
	go o.pump(1)
	t.Cleanup(func() {
		theirs[0].Close()
		theirs[1].Close()
	})
	return o, theirs
}

func noise(size int) []byte {
	data := make([]byte, size)
	rand.New(rand.NewSource(1)).Read(data)
	return data
}

// runCommand writes to stdout and ends. The channel closes when it has.
func runCommand(o *output, stdout *os.File, data []byte) chan struct{} {
	ended := make(chan struct{})
	go func() {
		stdout.Write(data)
		o.end()
		close(ended)
	}()
	return ended
}

// consume reads stdout to its end, and returns it with the offset of its first frame.
func consume(o *output, r *reader) (first uint64, data []byte) {
	buffer := make([]byte, outputStart+maxOutputBytes)
	for {
		frame, ended := o.nextFrame(r, 0, buffer)
		switch {
		case frame != nil:
			if data == nil {
				first, data = binary.BigEndian.Uint64(frame[headerBytes:]), []byte{}
			}
			data = append(data, frame[outputStart:]...)
			o.acknowledge(r, r.sent)
		case ended:
			return first, data
		default:
			<-r.news
		}
	}
}

func staysBlocked(t *testing.T, o *output, ended chan struct{}) {
	t.Helper()
	waitUntil(time.Minute, func() bool { return o.keptBytes() >= windowBytes })
	select {
	case <-ended:
		t.Fatal("the command did not wait")
	case <-time.After(100 * time.Millisecond):
	}
	same(t, o.keptBytes(), uint64(windowBytes))
}

func TestASlowReaderBlocksTheCommandAndLosesNothing(t *testing.T) {
	o, pipes := pumped(t, false)
	r, written := o.attach(offsets{}), noise(3*testRing+17)
	staysBlocked(t, o, runCommand(o, pipes[0], written))
	first, read := consume(o, r)
	same(t, first == 0 && bytes.Equal(read, written), true)
}

func TestTheSlowestOfTwoReadersSetsThePace(t *testing.T) {
	o, pipes := pumped(t, false)
	fast, slow := o.attach(offsets{}), o.attach(offsets{})
	o.acknowledge(fast, offsets{windowBytes})
	ended := runCommand(o, pipes[0], noise(windowBytes+windowBytes/2))
	staysBlocked(t, o, ended)
	o.detach(slow)
	<-ended
}

func TestACommandWaitsForAReaderToComeBack(t *testing.T) {
	o, pipes := pumped(t, false)
	o.detach(o.attach(offsets{}))
	written := noise(2 * testRing)
	staysBlocked(t, o, runCommand(o, pipes[0], written))
	first, read := consume(o, o.attach(offsets{1000}))
	same(t, first == 1000 && bytes.Equal(read, written[1000:]), true)
}

func TestADetachedOrAbandonedCommandDropsItsOldestOutput(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	for detached, wait := range map[bool]time.Duration{true: time.Hour, false: time.Millisecond} {
		patience = wait
		o, pipes := pumped(t, detached)
		written := noise(2*testRing + 5)
		<-runCommand(o, pipes[0], written)
		first, read := consume(o, o.attach(offsets{}))
		same(t, first, uint64(testRing+5))
		same(t, bytes.Equal(read, written[first:]), true)
	}
}

func TestOutputEndsWithTheCommandWhileAChildHoldsThePipe(t *testing.T) {
	o, pipes := pumped(t, false)
	r, written := o.attach(offsets{}), noise(windowBytes+4096)
	<-runCommand(o, pipes[0], written)
	_, err := pipes[0].Write(noise(2 * testRing))
	same(t, err, nil)
	_, read := consume(o, r)
	same(t, bytes.Equal(read, written), true)
}

func TestReleasedOutputReachesItsPresentReaderAndIsAGapForLaterOnes(t *testing.T) {
	o, pipes := pumped(t, false)
	r := o.attach(offsets{})
	<-runCommand(o, pipes[0], []byte("hello"))
	o.release()
	_, read := consume(o, r)
	same(t, string(read), "hello")
	o.detach(r)
	first, read := consume(o, o.attach(offsets{}))
	same(t, first == 5 && len(read) == 0, true)
}

func TestEndedCommandsAreKeptInBoundedNumberAndBytes(t *testing.T) {
	table := newProcessTable(10)
	for i := 0; i < maxEnded+3; i++ {
		o, pipes := pumped(t, true)
		<-runCommand(o, pipes[0], []byte("0123456789"))
		pipes[0].Close()
		pipes[1].Close()
		p := &process{info: processInfo{ID: string(rune('0' + i))}, output: o}
		table.byID[p.info.ID], table.all = p, append(table.all, p)
		table.retire(p)
	}
	var kept uint64
	for _, p := range table.all {
		kept += p.output.keptBytes()
	}
	same(t, []any{len(table.byID), table.list()[0].ID, kept}, []any{maxEnded, "3", uint64(10 * endedRings)})
	same(t, table.all[maxEnded-1].output.keptBytes(), uint64(10))
}

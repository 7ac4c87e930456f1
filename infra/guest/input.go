package main

import (
	"errors"
	"os"
	"time"
)

// input is the writing end of a command's standard input.
type input struct {
	// Held by the call that is writing. It guards history and closed.
	turn    chan struct{}
	pipe    *os.File
	history inputHistory
	closed  bool
	// A terminal cannot be closed one way, so the end of its input is typed.
	isTerminal, midLine bool
}

func newInput(pipe *os.File, open bool) *input {
	if !open {
		_ = pipe.Close()
	}
	return &input{turn: make(chan struct{}, 1), pipe: pipe, closed: !open}
}

func (in *input) write(request *inputRequest, data []byte, hungUp <-chan struct{}) error {
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-hungUp:
		return errHungUp
	}
	if offset := request.Offset; offset != nil {
		written := in.history.end
		if *offset > written {
			return fail("invalid_argument", "input offset %d is past the %d bytes written so far", *offset, written)
		}
		rest, isRepeat := in.history.unwritten(*offset, data)
		if !isRepeat || request.Close && *offset+uint64(len(data)) < written {
			const advice = "process %q has had %d bytes of input, and the write at offset %d repeats none of them; attach to it to add more"
			return fail("idempotency_conflict", advice, request.ID, written, *offset)
		}
		data = rest
	}
	if len(data) > 0 {
		if in.closed {
			return fail("invalid_argument", "the input of process %q is closed; start it with stdin open", request.ID)
		}
		size, err := in.writeUntil(data, hungUp)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			in.history.add(data[:size])
			return errHungUp
		}
		if fault := (*failure)(nil); errors.As(err, &fault) {
			return err
		}
		// Any other error means that the command reads no more, which is its right.
		in.history.add(data)
		in.midLine = data[len(data)-1] != '\n' && data[len(data)-1] != '\r'
	}
	if request.Close && in.isTerminal {
		_, _ = in.writeUntil(endOfInput(in.midLine), hungUp)
		in.midLine = false
		return nil
	}
	if request.Close {
		in.closed = true
		_ = in.pipe.Close()
	}
	return nil
}

func (in *input) writeUntil(data []byte, hungUp <-chan struct{}) (size int, err error) {
	_ = in.pipe.SetWriteDeadline(time.Time{})
	finished := make(chan struct{})
	go func() {
		err = recovering(func() (err error) {
			size, err = in.pipe.Write(data)
			return err
		})
		close(finished)
	}()
	select {
	case <-finished:
	case <-hungUp:
		_ = in.pipe.SetWriteDeadline(time.Now())
		<-finished
	}
	return size, err
}

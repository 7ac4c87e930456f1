package main

import (
	"bytes"
	"io"
	"os"
	"testing"
)

func at(offset uint64, close bool) *inputRequest {
	return &inputRequest{Offset: &offset, Close: close}
}

func TestRepeatedInputIsWrittenOnce(t *testing.T) {
	stdin, pipe, _ := os.Pipe()
	in := newInput(pipe, true)
	same(t, in.write(at(0, false), []byte("abc"), nil), nil)
	same(t, codeOf(in.write(at(4, false), []byte("x"), nil)), "invalid_argument")
	same(t, in.write(at(0, true), []byte("abcde"), nil), nil)
	same(t, in.write(at(0, false), []byte("abc"), nil), nil)
	same(t, in.write(at(3, true), []byte("de"), nil), nil)
	same(t, codeOf(in.write(&inputRequest{}, []byte("f"), nil)), "invalid_argument")
	read, _ := io.ReadAll(stdin)
	same(t, string(read), "abcde")
}

func TestOtherInputForAWrittenOffsetIsRefused(t *testing.T) {
	stdin, pipe, _ := os.Pipe()
	in := newInput(pipe, true)
	same(t, in.write(at(0, false), []byte("abc"), nil), nil)
	for _, other := range []string{"x", "xyz", "xyz and more"} {
		same(t, codeOf(in.write(at(0, false), []byte(other), nil)), "idempotency_conflict")
	}
	same(t, codeOf(in.write(at(0, true), nil, nil)), "idempotency_conflict")
	same(t, in.write(at(3, true), []byte("d"), nil), nil)
	read, _ := io.ReadAll(stdin)
	same(t, string(read), "abcd")
}

func TestInputResumesAfterACallThatBrokeHalfway(t *testing.T) {
	stdin, pipe, _ := os.Pipe()
	in, data, hungUp := newInput(pipe, true), noise(1<<20), make(chan struct{})
	first := make([]byte, 10)
	go func() {
		io.ReadFull(stdin, first)
		close(hungUp)
	}()
	same(t, in.write(at(0, true), data, hungUp), errHungUp)
	go in.write(at(0, true), data, nil)
	rest, _ := io.ReadAll(stdin)
	same(t, bytes.Equal(append(first, rest...), data), true)
}

func TestInputThatTheCommandNoLongerReadsIsDropped(t *testing.T) {
	stdin, pipe, _ := os.Pipe()
	stdin.Close()
	in := newInput(pipe, true)
	same(t, in.write(at(0, false), []byte("abc"), nil), nil)
	same(t, in.write(at(3, true), []byte("def"), nil), nil)
}

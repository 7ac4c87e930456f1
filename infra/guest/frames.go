package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
)

const (
	headerBytes = 5
	offsetBytes = 8
)

func readFrame(from io.Reader, kind byte, maxBytes uint32) ([]byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if header[0] != kind || size > maxBytes {
		return nil, fail("guest_failed", "the agent did not expect a frame of kind %d and %d bytes", header[0], size)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(from, payload)
	return payload, err
}

func readRequest(from io.Reader) (parsed request, err error) {
	payload, err := readFrame(from, messageFrame, maxRequestBytes)
	if err == nil {
		err = json.Unmarshal(payload, &parsed)
	}
	return parsed, err
}

// writeFrame sends a frame whose first headerBytes are still to be filled in.
func writeFrame(to io.Writer, kind byte, frame []byte) error {
	frame[0] = kind
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerBytes))
	_, err := to.Write(frame)
	return err
}

func writeReply(to io.Writer, message reply) error {
	frame := bytes.NewBuffer(make([]byte, headerBytes))
	encoder := json.NewEncoder(frame)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(message); err != nil {
		return err
	}
	return writeFrame(to, messageFrame, frame.Bytes())
}

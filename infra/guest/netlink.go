package main

import (
	"bytes"
	"encoding/binary"
	"syscall"
)

var native = binary.LittleEndian

// pack lays out fixed-size values one after another, as the kernel reads them.
func pack(values ...any) []byte {
	var packed bytes.Buffer
	for _, value := range values {
		_ = binary.Write(&packed, native, value)
	}
	return packed.Bytes()
}

func attribute(kind uint16, value []byte) []byte {
	return pack(uint16(4+len(value)), kind, value, make([]byte, -len(value)&3))
}

// netlink sends one request to the kernel and returns the payloads of its answer.
func netlink(protocol int, kind, flags uint16, payload []byte) ([][]byte, error) {
	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(fd)
	header := syscall.NlMsghdr{
		Len:   uint32(syscall.NLMSG_HDRLEN + len(payload)),
		Type:  kind,
		Flags: flags | syscall.NLM_F_REQUEST | syscall.NLM_F_ACK,
	}
	if _, err := syscall.Write(fd, pack(header, payload)); err != nil {
		return nil, err
	}
	var answers [][]byte
	for {
		buffer := make([]byte, 8192)
		size, err := syscall.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			if message.Header.Type != syscall.NLMSG_DONE && message.Header.Type != syscall.NLMSG_ERROR {
				answers = append(answers, message.Data)
			} else if code := int32(native.Uint32(message.Data)); code != 0 {
				return nil, syscall.Errno(-code)
			} else {
				return answers, nil
			}
		}
	}
}

package main

import (
	"encoding/binary"
	"fmt"
	"net"
	"syscall"
)

// From linux/sock_diag.h and linux/inet_diag.h.
const (
	sockDiagByFamily = 20
	sockDestroy      = 21
	socketIDBytes    = 48
	// ESTABLISHED to FIN_WAIT2, CLOSE_WAIT, LAST_ACK and CLOSING.
	connectedStates = 1<<1 | 1<<2 | 1<<3 | 1<<4 | 1<<5 | 1<<8 | 1<<9 | 1<<11
)

// resetOutsideConnections fails the TCP connections over eth0, whose other ends did not come along with the snapshot.
// The agent's own are left to the server.
func resetOutsideConnections() error {
	for _, family := range []uint8{syscall.AF_INET, syscall.AF_INET6} {
		request := pack(family, uint8(syscall.IPPROTO_TCP), uint16(0), uint32(connectedStates))
		all := pack(request, make([]byte, socketIDBytes))
		sockets, err := netlink(syscall.NETLINK_INET_DIAG, sockDiagByFamily, syscall.NLM_F_DUMP, all)
		if err != nil {
			return fmt.Errorf("cannot list TCP connections: %w", err)
		}
		for _, socket := range sockets {
			id := socket[4 : 4+socketIDBytes]
			if !leadsOutside(family, id) {
				continue
			}
			_, err := netlink(syscall.NETLINK_INET_DIAG, sockDestroy, 0, pack(request, id))
			if err != nil && err != syscall.ENOENT && err != syscall.ESTALE {
				return fmt.Errorf("cannot reset a TCP connection: %w", err)
			}
		}
	}
	return nil
}

func leadsOutside(family uint8, id []byte) bool {
	size := net.IPv6len
	if family == syscall.AF_INET {
		size = net.IPv4len
	}
	localPort, local, remote := binary.BigEndian.Uint16(id), net.IP(id[4:4+size]), net.IP(id[20:20+size])
	return local.Equal(guestAddress) && localPort != agentPort && !remote.Equal(guestAddress) && !remote.IsLoopback()
}

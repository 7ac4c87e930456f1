package main

import (
	"strconv"
	"strings"
	"syscall"
)

// In the order of their numbers, from 1.
var signalNames = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
	CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

// signalNumber takes a name in any case, with or without "SIG", or a number.
func signalNumber(name string) (syscall.Signal, error) {
	if name == "" {
		return syscall.SIGKILL, nil
	}
	short := strings.TrimPrefix(strings.ToUpper(name), "SIG")
	for i, known := range signalNames {
		if short == known {
			return syscall.Signal(i + 1), nil
		}
	}
	if number, err := strconv.Atoi(short); err == nil && number >= 1 && number <= 64 {
		return syscall.Signal(number), nil
	}
	return 0, fail("invalid_argument", `%.40q is not a signal; use a name such as "SIGTERM"`, name)
}

func signalName(number syscall.Signal) string {
	if number >= 1 && int(number) <= len(signalNames) {
		return "SIG" + signalNames[number-1]
	}
	return "SIG" + strconv.Itoa(int(number))
}

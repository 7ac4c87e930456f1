package main

import (
	"log"
	"runtime/debug"
)

// recovering turns a panic of work into "guest_failed". A panic that nothing recovers would end PID 1, and so the guest.
func recovering(work func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			log.Printf("panic: %v\n%s", fault, debug.Stack())
			err = fail("guest_failed", "the sandbox's agent had a fault in this call, and runs on: %.300v", fault)
		}
	}()
	return work()
}

// contained wraps the body of a goroutine or a timer that has no caller to answer. A panic in it is only logged.
func contained(work func()) func() {
	return func() {
		_ = recovering(func() error {
			work()
			return nil
		})
	}
}

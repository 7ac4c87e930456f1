package main

import (
	"os"
	"path/filepath"
	"syscall"
)

const (
	powerFolder = "/usr/sbin"
	agentPath   = "/proc/1/exe"
	// The host reads this on the console, and then does not take the restart that follows for a reboot.
	powerOffLine = "<0>paddock-agent: powering off\n"
)

// powerCommands says of each whether the guest comes back.
var powerCommands = map[string]bool{"reboot": true, "poweroff": false, "halt": false}

// linkPowerCommands stands in for an init system's commands, where the image has none of its own.
func linkPowerCommands() {
	for name := range powerCommands {
		if _, err := findProgram(name, systemPath, "/"); err != nil {
			_ = os.Symlink(agentPath, filepath.Join(powerFolder, name))
		}
	}
}

// shutDown ends the guest with its writes on the disk. Only a restart ends both VMMs, so a power-off is one too.
// It signals no process, because the end of a sandbox's task would delete the sandbox.
func shutDown(comesBack bool) error {
	if os.Geteuid() != 0 {
		return os.ErrPermission
	}
	syscall.Sync()
	if !comesBack {
		if err := os.WriteFile("/dev/kmsg", []byte(powerOffLine), 0); err != nil {
			return err
		}
	}
	return os.NewSyscallError("reboot", syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART))
}

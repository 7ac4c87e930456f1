package main

import (
	"os"
	"path/filepath"
	"syscall"
)

const (
	powerFolder = "/usr/local/sbin"
	agentPath   = "/proc/1/exe"
	// The host reads this on the console, and then does not take the restart that follows for a reboot.
	powerOffLine = "<0>paddock-agent: powering off\n"
)

// powerCommands says of each whether the guest comes back.
var powerCommands = map[string]bool{"reboot": true, "poweroff": false, "halt": false}

// linkPowerCommands puts the agent's commands ahead of the image's own, which would ask an init system that does not run.
func linkPowerCommands() {
	warn(os.MkdirAll(powerFolder, 0o755))
	for name := range powerCommands {
		// An earlier boot has made the link, or the user has a command of their own there.
		_ = os.Symlink(agentPath, filepath.Join(powerFolder, name))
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

package main

import (
	"errors"
	"os"
	"strings"
	"syscall"
)

const notifyMask = syscall.IN_CREATE | syscall.IN_MODIFY | syscall.IN_ATTRIB | syscall.IN_DELETE | syscall.IN_MOVE |
	syscall.IN_DELETE_SELF | syscall.IN_MOVE_SELF | syscall.IN_ONLYDIR | syscall.IN_EXCL_UNLINK

// A notifier turns the events of one inotify instance into changes. One goroutine uses it.
type notifier struct {
	file      *os.File
	fd        int
	user      *fileUser
	root      string
	recursive bool
	report    func(kind, path string)
	// The relative path of each watched folder, by its descriptor.
	folders map[int]string
	// The last draft that was renamed: the cookie that pairs it with its new name, and whether it replaced a file.
	draftCookie   uint32
	draftReplaces bool
}

func newNotifier(u *fileUser, root string, recursive bool, report func(kind, path string)) (*notifier, error) {
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return nil, u.explain("watch", root, err)
	}
	n := &notifier{file: os.NewFile(uintptr(fd), "inotify"), fd: fd, user: u, root: root, recursive: recursive, report: report}
	n.folders = map[int]string{}
	if err := u.act(func() error { return n.add("", false) }); err != nil {
		_ = n.file.Close()
		return nil, err
	}
	return n, nil
}

// add watches a folder and those below it. What a new folder held before it was watched is reported as created.
func (n *notifier) add(folder string, isNew bool) error {
	path, mask := absolute(n.root, folder), uint32(notifyMask)
	if folder != "" {
		mask |= syscall.IN_DONT_FOLLOW
	}
	descriptor, err := syscall.InotifyAddWatch(n.fd, path, mask)
	switch {
	case err == syscall.ENOSPC:
		return fail("limit_exceeded", "%.300q has too many folders to watch; raise fs.inotify.max_user_watches", n.root)
	case err != nil && folder == "":
		return n.user.explain("watch", path, err)
	case err != nil:
		// It is gone already, or is not the user's to read.
		return nil
	}
	n.folders[descriptor] = folder
	if !n.recursive {
		return nil
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if isNew && !isDraftName(entry.Name()) {
			n.report(changeCreated, below(folder, entry.Name()))
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				n.report(changeWritten, below(folder, entry.Name()))
			}
		}
		if entry.IsDir() {
			if err := n.add(below(folder, entry.Name()), isNew); err != nil {
				return err
			}
		}
	}
	return nil
}

var errRootGone = errors.New("the watched folder is gone")

// run returns when the watch cannot go on, or was told to stop by a read deadline.
func (n *notifier) run() error {
	defer n.file.Close()
	buffer := make([]byte, 16<<10)
	for {
		size, err := n.file.Read(buffer)
		if err == nil {
			err = n.user.act(func() error { return n.handleAll(buffer[:size]) })
		}
		if err != nil {
			return err
		}
	}
}

func (n *notifier) handleAll(events []byte) error {
	for len(events) > 0 {
		end := syscall.SizeofInotifyEvent + native.Uint32(events[12:])
		name := strings.TrimRight(string(events[syscall.SizeofInotifyEvent:end]), "\x00")
		if err := n.handle(int(int32(native.Uint32(events))), native.Uint32(events[4:]), native.Uint32(events[8:]), name); err != nil {
			return err
		}
		events = events[end:]
	}
	return nil
}

func (n *notifier) handle(descriptor int, mask, cookie uint32, name string) error {
	has := func(bits uint32) bool { return mask&bits != 0 }
	folder, known := n.folders[descriptor]
	path := below(folder, name)
	switch {
	case has(syscall.IN_Q_OVERFLOW):
		n.report(changeMissed, "")
		return n.add("", false)
	case !known:
	case path == "" && has(syscall.IN_MOVE_SELF):
		n.report(changeMoved, "")
		return errRootGone
	case path == "" && has(syscall.IN_DELETE_SELF|syscall.IN_UNMOUNT):
		n.report(changeRemoved, "")
		return errRootGone
	case has(syscall.IN_IGNORED):
		delete(n.folders, descriptor)
	case name == "" && folder != "":
		// The folder above reports it too.
	case isDraftName(name):
		if has(syscall.IN_MOVED_FROM) {
			n.draftCookie, n.draftReplaces = cookie, strings.HasPrefix(name, draftOfOld)
		}
	case has(syscall.IN_MOVED_TO) && cookie == n.draftCookie:
		if !n.draftReplaces {
			n.report(changeCreated, path)
		}
		n.report(changeWritten, path)
	case has(syscall.IN_CREATE | syscall.IN_MOVED_TO):
		n.report(changeCreated, path)
		if has(syscall.IN_ISDIR) && n.recursive {
			return n.add(path, true)
		}
	case has(syscall.IN_MOVED_FROM):
		n.report(changeMoved, path)
		if has(syscall.IN_ISDIR) {
			n.forget(path)
		}
	case has(syscall.IN_DELETE):
		n.report(changeRemoved, path)
	case strings.HasPrefix(name, "#") && !exists(absolute(n.root, path)):
		// The kernel's name for a file that has none.
	case has(syscall.IN_MODIFY):
		n.report(changeWritten, path)
	case has(syscall.IN_ATTRIB):
		n.report(changeMetadata, path)
	}
	return nil
}

func (n *notifier) forget(moved string) {
	for descriptor, folder := range n.folders {
		if folder == moved || strings.HasPrefix(folder, moved+"/") {
			_, _ = syscall.InotifyRmWatch(n.fd, uint32(descriptor))
			delete(n.folders, descriptor)
		}
	}
}

func isDraftName(name string) bool {
	return strings.HasPrefix(name, draftOfNew) || strings.HasPrefix(name, draftOfOld)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

package main

import (
	"fmt"
	"hash/fnv"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
)

const (
	maxRunning = 1024
	maxEnded   = 256
	// Ended commands keep as much output as this many full rings.
	endedRings = 4
)

type processTable struct {
	ringBytes int

	// Also held during a start, so that no child is reaped before it is in the table.
	mutex   sync.Mutex
	byID    map[string]*process
	running map[int]*process
	// In the order of their start, and of their end.
	all, ended []*process
	cgroups    cgroupSet
}

func newProcessTable(ringBytes int) *processTable {
	return &processTable{ringBytes: ringBytes, byID: map[string]*process{}, running: map[int]*process{}}
}

func (t *processTable) start(request *startRequest) (*process, error) {
	// This reads the guest's files, which may be slow, so it runs outside the lock.
	command, err := resolveCommand(request)
	fingerprint := request.fingerprint()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if p := t.byID[request.ID]; p != nil {
		if p.fingerprint != fingerprint {
			return nil, fail("idempotency_conflict", "process %.64q is another command; give each command its own id", request.ID)
		}
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	if len(t.running) >= maxRunning {
		return nil, fail("limit_exceeded", "%d commands are running in this sandbox; end some first", maxRunning)
	}
	group, err := t.cgroups.create()
	if err != nil {
		return nil, err
	}
	p, err := spawn(request, command, group, t.ringBytes)
	if err != nil {
		t.cgroups.retire(group)
		return nil, err
	}
	p.callID, p.fingerprint = request.CallID, fingerprint
	t.byID[request.ID], t.running[int(p.info.Pid)], t.all = p, p, append(t.all, p)
	return p, nil
}

// fingerprint is the same for two starts of one command. It leaves out the environment, since that includes the
// sandbox's, to which a fork may add.
func (r *startRequest) fingerprint() uint64 {
	hash := fnv.New64a()
	isTerminal := r.Terminal != nil
	fmt.Fprintf(hash, "%q %q %t %t %s", r.Cwd, r.User, isTerminal, isTerminal || r.Stdin, strings.Join(r.Argv, "\x00"))
	return hash.Sum64()
}

func (t *processTable) find(id string) (*process, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if p := t.byID[id]; p != nil {
		return p, nil
	}
	return nil, fail("process_not_found", "process %.64q not found; list the sandbox's processes to see their ids", id)
}

func (t *processTable) list() (list []*processInfo) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, p := range t.all {
		if !strings.HasPrefix(p.info.ID, hiddenPrefix) {
			list = append(list, p.describe())
		}
	}
	return list
}

// reapForever collects every child, orphans included.
func (t *processTable) reapForever() {
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	for {
		contained(func() {
			for t.reapOne() {
			}
		})()
		<-children
	}
}

func (t *processTable) reapOne() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if p := t.running[pid]; p != nil {
		delete(t.running, pid)
		go contained(func() {
			p.finish(status)
			t.retire(p)
		})()
	}
	return pid > 0
}

// retire makes room for an ended command: the oldest lose their output first, and later their record.
func (t *processTable) retire(p *process) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.cgroups.retire(p.cgroup)
	t.ended = append(t.ended, p)
	var kept uint64
	for i := len(t.ended) - 1; i >= 0; i-- {
		size := t.ended[i].output.keptBytes()
		if kept += size; size > 0 && kept > uint64(endedRings*t.ringBytes) {
			t.ended[i].output.release()
		}
	}
	if len(t.ended) > maxEnded {
		oldest := t.ended[0]
		oldest.output.release()
		delete(t.byID, oldest.info.ID)
		t.all, t.ended = without(t.all, oldest), without(t.ended, oldest)
	}
}

func without(processes []*process, unwanted *process) []*process {
	kept := processes[:0]
	for _, p := range processes {
		if p != unwanted {
			kept = append(kept, p)
		}
	}
	return kept
}

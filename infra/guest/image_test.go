package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAccountsComeFromTheImage(t *testing.T) {
	const passwd = "broken\nuser:x:1000:1001::/home/user:/bin/bash\nbad:x:one:1::/:\n"
	const groups = "user:x:1001:user\ndocker:x:99:other,user\nusers:x:100:superuser\n"
	user := &account{syscall.Credential{Uid: 1000, Gid: 1001, Groups: []uint32{1001, 99}}, "user", "/home/user"}
	for _, name := range []string{"", "user", "1000"} {
		found, _ := findAccount(name, passwd, groups)
		same(t, found, user)
	}
	for _, name := range []string{"bad", "broken", "use"} {
		_, err := findAccount(name, passwd, groups)
		same(t, codeOf(err), "invalid_argument")
	}
	root, _ := findAccount("", "", "")
	same(t, root, &account{syscall.Credential{Groups: []uint32{0}}, "root", "/root"})
}

func TestProgramsAreFoundAsAShellWould(t *testing.T) {
	dir := t.TempDir()
	for path, mode := range map[string]os.FileMode{"a/tool": 0o644, "b/tool/x": 0o755, "c/tool": 0o755} {
		os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755)
		os.WriteFile(filepath.Join(dir, path), nil, mode)
	}
	path, _ := findProgram("tool", dir+"/a:"+dir+"/b:c", dir)
	same(t, path, dir+"/c/tool")
	for _, name := range []string{"tool", "./b", "/no/such"} {
		_, err := findProgram(name, dir+"/a", dir)
		same(t, codeOf(err), "program_not_found")
	}
}

func TestSignalsHaveNames(t *testing.T) {
	for name, want := range map[string]syscall.Signal{"": 9, "SIGTERM": 15, "int": 2, "SIGSYS": 31, "SIGCHLD": 17, "34": 34} {
		number, _ := signalNumber(name)
		same(t, number, want)
	}
	for _, name := range []string{"SIG", "0", "-1", "65", "SIGNOPE"} {
		_, err := signalNumber(name)
		same(t, codeOf(err), "invalid_argument")
	}
	same(t, signalName(syscall.SIGSEGV)+signalName(40), "SIGSEGVSIG40")
}

func TestANewHostnameKeepsTheOtherHosts(t *testing.T) {
	hosts := withHostname(withHostname("10.0.0.1 db", "one")+"10.0.0.2 web\n", "two")
	same(t, hosts, "10.0.0.1 db\n127.0.1.1\ttwo"+hostsMark+"\n10.0.0.2 web\n")
}

func TestANewRootReplacesTheOldOneInEveryBundle(t *testing.T) {
	root := t.TempDir()
	same(t, editFile(root+mainBundlePath, func(string) string { return "public" }), nil)
	same(t, os.Symlink(root+mainBundlePath, root+"/etc/ssl/cert.pem"), nil)
	for _, certificate := range []string{"OLD\n", "NEW", "NEW\n"} {
		same(t, trustRoot(root, certificate), nil)
	}
	for path, want := range map[string]string{
		mainBundlePath: "public\nNEW\n", "/etc/ssl/cert.pem": "public\nNEW\n", rootCertificatePath: "NEW\n", otherBundlePaths[0]: "",
	} {
		content, _ := readSystemFile(root + path)
		same(t, content, want)
	}
}

func TestAPipeInPlaceOfASystemFileDoesNotBlock(t *testing.T) {
	path := t.TempDir() + "/hosts"
	same(t, syscall.Mkfifo(path, 0o644), nil)
	same(t, editFile(path, func(string) string { return "new" }) != nil, true)
}

func TestASmallFileIsEditedInPlaceUnlessItShrinksOrOutgrowsItsBlock(t *testing.T) {
	path := t.TempDir() + "/hostname"
	same(t, os.WriteFile(path, []byte("one"), 0o644), nil)
	for _, step := range []struct {
		content string
		inPlace bool
	}{{"two", true}, {"three", true}, {"four", false}, {strings.Repeat("x", smallestBlock+1), false}} {
		before, _ := os.Stat(path)
		same(t, editFile(path, func(string) string { return step.content }), nil)
		after, _ := os.Stat(path)
		content, _ := readSystemFile(path)
		same(t, content, step.content)
		same(t, os.SameFile(before, after), step.inPlace)
	}
}

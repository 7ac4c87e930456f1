package main

import (
	"encoding/base64"
	"errors"
	"os"
	"sort"
	"strings"
	"syscall"
)

const (
	maxContentBytes = 64 << 10
	maxPageBytes    = 2 << 20
)

var errPageFull = errors.New("the page is full")

// A listing makes one page. Its token is the path of its last entry, so the agent keeps nothing between pages.
type listing struct {
	*listRequest
	user *fileUser
	out  fileStream
	root string
	glob glob

	last         string
	count, bytes int
}

func (r *listRequest) run(u *fileUser, out fileStream) (err error) {
	l := &listing{listRequest: r, user: u, out: out}
	if l.root, err = u.resolve(r.Path); err != nil {
		return err
	}
	if r.Pattern != "" {
		if l.glob, err = parseGlob(r.Pattern); err != nil {
			return err
		}
	} else if r.Depth == 0 {
		r.Depth = 1
	}
	token, err := base64.RawURLEncoding.DecodeString(r.PageToken)
	if err != nil {
		return fail("invalid_argument", "the page token is not one that a list gave")
	}
	names, err := sortedNames(l.root)
	if err != nil {
		return u.explain("list", l.root, err)
	}
	if err = l.walk("", names, strings.Split(string(token), "/"), 1); err == errPageFull {
		return out.send(fileReply{NextPageToken: base64.RawURLEncoding.EncodeToString([]byte(l.last))})
	}
	return err
}

// walk lists a folder from the path `after` on, which the page before has sent.
func (l *listing) walk(folder string, names, after []string, depth uint32) error {
	select {
	case <-l.out.hungUp:
		return errHungUp
	default:
	}
	for _, name := range names {
		var rest []string
		sent := len(after) > 0 && name == after[0]
		if sent {
			rest = after[1:]
		} else if len(after) > 0 && name < after[0] {
			continue
		}
		if err := l.visit(below(folder, name), sent, rest, depth); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) visit(relative string, sent bool, after []string, depth uint32) error {
	matches, mayHoldMatches := l.glob.match(relative)
	if !matches && !mayHoldMatches {
		return nil
	}
	path := absolute(l.root, relative)
	info, err := os.Lstat(path)
	if hasVanished(err) {
		return nil
	} else if err != nil {
		return l.user.explain("list", path, err)
	}
	var names []string
	if info.IsDir() && mayHoldMatches && depth != l.Depth {
		if names, err = sortedNames(path); err != nil && !hasVanished(err) && !os.IsPermission(err) {
			return l.user.explain("list", path, err)
		}
	}
	if matches && !sent {
		entry := l.user.describe(path, info)
		entry.Unreadable = os.IsPermission(err)
		if err := l.add(relative, entry); err != nil {
			return err
		}
	}
	return l.walk(relative, names, after, depth+1)
}

func (l *listing) add(relative string, entry *fileEntry) error {
	if l.count == int(l.PageSize) || l.bytes > maxPageBytes {
		return errPageFull
	}
	if l.WithContent && entry.Kind == kindFile && entry.Size <= maxContentBytes {
		entry.Content = readSmall(absolute(l.root, relative), entry.Size)
		l.bytes += int(entry.Size)
	}
	if len(entry.Attributes) > 0 {
		l.bytes += maxAttributeBytes
	}
	l.last, l.count, l.bytes = relative, l.count+1, l.bytes+len(entry.Path)+len(entry.LinkTarget)
	return l.out.send(fileReply{Entry: entry})
}

func sortedNames(path string) ([]string, error) {
	// Opening "." needs the right to search the folder too, without which its entries cannot be described.
	folder, err := os.OpenFile(path+"/.", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	sort.Strings(names)
	return names, err
}

func hasVanished(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR)
}

package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// encodePath writes each byte that is not UTF-8 as NUL and two hex digits. No path holds a NUL, so nothing is lost.
func encodePath(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	var text strings.Builder
	for path != "" {
		character, size := utf8.DecodeRuneInString(path)
		if character == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, "\x00%02x", path[0])
		} else {
			text.WriteString(path[:size])
		}
		path = path[size:]
	}
	return text.String()
}

func decodePath(text string) (string, error) {
	pieces := strings.Split(text, "\x00")
	for i := 1; i < len(pieces); i++ {
		value, err := strconv.ParseUint((pieces[i] + "??")[:2], 16, 8)
		if err != nil || value < utf8.RuneSelf {
			return "", fail("invalid_argument", "path %.300q holds a NUL, which no name can", text)
		}
		pieces[i] = string([]byte{byte(value)}) + pieces[i][2:]
	}
	return strings.Join(pieces, ""), nil
}

// folderOf takes the last name off an absolute path. Unlike filepath.Dir, it leaves ".." alone.
func folderOf(path string) string {
	if slash := strings.LastIndexByte(path, '/'); slash > 0 {
		return path[:slash]
	}
	return "/"
}

// below joins a relative path, which is empty for the top, and a name.
func below(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "/" + name
}

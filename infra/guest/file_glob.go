package main

import (
	"path"
	"strings"
)

const maxAlternatives = 256

// A glob is a pattern's alternatives, each split at its slashes. Nil matches everything.
type glob [][]string

func parseGlob(text string) (parsed glob, err error) {
	pattern, err := decodePath(text)
	if err != nil {
		return nil, err
	}
	for pending := []string{pattern}; len(pending) > 0; pending = pending[1:] {
		if len(parsed)+len(pending) > maxAlternatives {
			return nil, fail("limit_exceeded", "the pattern has over %d alternatives", maxAlternatives)
		}
		if choices := expandBraces(pending[0]); choices != nil {
			pending = append(pending, choices...)
			continue
		}
		var parts []string
		for i, part := range strings.Split(strings.ReplaceAll(pending[0], "[!", "[^"), "/") {
			if _, err := path.Match(part, ""); err != nil {
				return nil, fail("invalid_argument", `pattern %.300q has an open "[" or a stray backslash`, pattern)
			}
			if part == ".." || (i == 0 && part == "" && pending[0] != "") {
				return nil, fail("invalid_argument", "pattern %.300q leaves its folder; give the folder as the path", pattern)
			}
			if part != "" && part != "." {
				parts = append(parts, part)
			}
		}
		parsed = append(parsed, parts)
	}
	return parsed, nil
}

// expandBraces replaces the first innermost {a,b} by each of its choices. It gives nil if there is none.
func expandBraces(pattern string) (choices []string) {
	open := -1
	for i := 0; i < len(pattern); i++ {
		switch {
		case pattern[i] == '\\':
			i++
		case pattern[i] == '{':
			open = i
		case pattern[i] == '}' && open >= 0 && strings.Contains(pattern[open:i], ","):
			for _, choice := range strings.Split(pattern[open+1:i], ",") {
				choices = append(choices, pattern[:open]+choice+pattern[i+1:])
			}
			return choices
		case pattern[i] == '}':
			open = -1
		}
	}
	return nil
}

// match tells whether a relative path matches, and whether one below it could. It never backtracks.
func (g glob) match(relative string) (matches, mayHoldMatches bool) {
	if g == nil {
		return true, true
	}
	names := strings.Split(relative, "/")
	for _, parts := range g {
		// reached[i]: the names so far can be matched by the parts before i.
		reached := make([]bool, len(parts)+1)
		reached[0] = true
		for _, name := range names {
			next := make([]bool, len(reached))
			for i, part := range parts {
				reached[i+1] = reached[i+1] || (reached[i] && part == "**")
				if reached[i] && matchName(part, name) {
					next[i], next[i+1] = next[i] || part == "**", true
				}
			}
			reached = next
		}
		for i, is := range reached {
			matches, mayHoldMatches = matches || (is && i == len(parts)), mayHoldMatches || (is && i < len(parts))
		}
	}
	return matches, mayHoldMatches
}

func matchName(part, name string) bool {
	matches, _ := path.Match(part, name)
	return matches && (name[0] != '.' || part[0] == '.')
}

package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// maxMistakes is more than anyone reads.
const maxMistakes = 100

// Mistake is one thing wrong in a file.
type Mistake struct {
	File string
	// Line counts from 1. It is zero if the parser named none.
	Line int
	// Key is a path such as "pools[0].runner.memory", or empty.
	Key     string
	Problem string
}

// String returns the mistake in the form that editors can follow.
func (m Mistake) String() string {
	text := m.File
	if m.Line > 0 {
		text += fmt.Sprintf(":%d", m.Line)
	}
	if m.Key != "" {
		text += ": " + m.Key
	}
	return text + ": " + m.Problem
}

// Mistakes are all that is wrong in a file, by line.
type Mistakes []Mistake

// Error returns one mistake to a line.
func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, mistake := range m {
		lines[i] = mistake.String()
	}
	return strings.Join(lines, "\n")
}

// places says where each key is, by its path in lower case. The library's fields
// differ from most keys only in case.
type places map[string]place

type place struct {
	key  string
	line int
}

// find returns the place of key or, if the file lacks it, the line of its nearest parent.
func (p places) find(key string) place {
	for end := len(key); ; end = max(0, strings.LastIndexAny(key[:end], ".[")) {
		if found, ok := p[strings.ToLower(key[:end])]; ok || end == 0 {
			return place{key: found.key + key[end:], line: found.line}
		}
	}
}

func (p places) has(key string) bool {
	_, ok := p[strings.ToLower(key)]
	return ok
}

// report gathers the mistakes of a file, leaving out those that only follow from others.
type report struct {
	file     *File
	mistakes Mistakes
	// spoiled are the keys, in lower case, whose values were not understood.
	spoiled []string
}

func (r *report) add(line int, key, problem string) {
	mistake := Mistake{File: r.file.path, Line: line, Key: key, Problem: problem}
	if !r.full() && !slices.Contains(r.mistakes, mistake) {
		r.mistakes = append(r.mistakes, mistake)
	}
}

func (r *report) full() bool { return len(r.mistakes) >= maxMistakes }

// spoil silences later mistakes in key, in its parts and in what holds it.
func (r *report) spoil(key string) {
	if !r.full() {
		r.spoiled = append(r.spoiled, strings.ToLower(key))
	}
}

func (r *report) isSpoiled(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(r.spoiled, func(s string) bool { return within(key, s) || within(s, key) })
}

// addf records a mistake in the value of key.
func (r *report) addf(key, format string, args ...any) {
	if !r.isSpoiled(key) {
		at := r.file.places.find(key)
		r.add(at.line, at.key, fmt.Sprintf(format, args...))
	}
}

// refusef is addf for a value that the library need not judge as well.
func (r *report) refusef(key, format string, args ...any) {
	r.addf(key, format, args...)
	r.spoil(key)
}

// renames maps the library's fields to keys, where they differ in more than case.
type renames map[string]string

// inFileTerms rewords the advice that the library gives in terms of Go.
var inFileTerms = strings.NewReplacer(
	" bytes: give at least 1 MiB; 4 GiB is 4 << 30", " bytes: give at least 1Mi, with its unit, such as 4Gi",
	": for another kind, such as ssh, set Client", "",
	"is empty, and DOCKER_HOST is", "is left out, and DOCKER_HOST is",
	", in Labels", ", in labels", "PathEnv", "pathEnv", "Command and Args", "command and args",
	"HostConfig", "hostConfig", "ContainerConfig", "containerConfig", "WorkClaim", "workClaim", "NoVolume", "noVolume",
	"set Namespace", "set namespace", "contains Dir", "contains dir", "tcp:// Host", "tcp:// host",
	"as From", "as from", "least Min", "least min",
)

// explain records each of the library's mistakes in err under its key, below parent.
func (r *report) explain(parent string, err error, names renames) {
	for _, e := range fields.Split(err) {
		field := e.Field
		longest := ""
		for from := range names {
			if within(field, from) && len(from) > len(longest) {
				longest = from
			}
		}
		if longest != "" {
			field = strings.TrimPrefix(names[longest]+field[len(longest):], ".")
		}
		r.addf(join(parent, keyCase(field)), "%s", inFileTerms.Replace(e.Problem))
	}
}

// keyCase turns "Runner.CPU" into "runner.cpu", for a key that the file lacks.
func keyCase(field string) string {
	parts := strings.Split(field, ".")
	for i, part := range parts {
		if part == strings.ToUpper(part) {
			parts[i] = strings.ToLower(part)
		} else {
			parts[i] = strings.ToLower(part[:1]) + part[1:]
		}
	}
	return strings.Join(parts, ".")
}

func (r *report) err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(r.mistakes, func(a, b Mistake) int { return cmp.Compare(a.Line, b.Line) })
	if r.full() {
		return append(r.mistakes, Mistake{File: r.file.path, Problem: "there may be more mistakes: mend these first"})
	}
	return r.mistakes
}

func join(parent, key string) string {
	if parent == "" || key == "" {
		return parent + key
	}
	return parent + "." + key
}

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

// within reports whether key is parent or one of its parts.
func within(key, parent string) bool {
	rest, ok := strings.CutPrefix(key, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

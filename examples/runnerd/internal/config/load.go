package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/runnerkit/runnerkit/runner"
)

const maxFileSize = 1 << 20

// Load reads and checks the file at path. It opens no other file and no
// connection, and reads no credential. A faulty file yields [Mistakes].
func Load(path string) (*File, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is [Load] for a file that has been read.
func Parse(path string, data []byte) (*File, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	root, mistake := parse(data)
	if mistake != nil {
		mistake.File = path
		return nil, Mistakes{*mistake}
	}
	f := &File{path: path, places: places{}}
	d := decoder{report: report{file: f}, dir: dir}
	d.decode(root, reflect.ValueOf(f).Elem(), "", root.Line)
	if f.Version != nil && *f.Version > Version {
		// A later format's keys would all be reported as unknown.
		r := report{file: f}
		r.addf("version", "is %d, but this runnerd reads up to version %d: upgrade it", *f.Version, Version)
		return nil, r.err()
	}
	if !d.gaveUp {
		for i := range f.Pools {
			f.Pools[i].placeRefs()
		}
		f.check(&d.report)
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	return f, nil
}

// check has the library judge the file. The providers that it makes are thrown
// away, since a Manager tells its providers that they are in use.
func (f *File) check(r *report) {
	b := newBuilder(r, nil, nil)
	b.offline = true
	config := b.setup().Manager
	_, err := runner.NewManager(config)
	b.explainManager(err)
	f.warnings = append(f.warnings, b.warnings...)
	for i, pool := range config.Pools {
		if pool.Provider != nil {
			defaults := pool.Provider.Describe().Runner
			for _, backend := range BackendsOf(pool) {
				if backend != nil && backend.Describe().Overlay != nil {
					defaults = backend.Describe().Overlay.Yield(defaults)
				}
			}
			f.Pools[i].image = defaults.Merge(pool.Runner).Image
		}
	}
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(path, file)
}

func readAll(path string, file io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB: check that it is the right file", path)
	}
	return data, err
}

// parse returns the one document in data.
func parse(data []byte) (*yaml.Node, *Mistake) {
	data = fromJSON(bytes.TrimPrefix(data, []byte("\ufeff")))
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Mistake{Line: 1, Problem: "the file is empty: give at least a name and pools"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxMistake(data, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, &Mistake{Line: document.Line, Problem: "a second document begins: put all pools in one"}
		default:
			root = document.Content[0]
		}
	}
}

var (
	syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	tabIndent   = regexp.MustCompile(`(?m)^ *\t`)
)

func syntaxMistake(data []byte, err error) *Mistake {
	mistake := &Mistake{Problem: err.Error()}
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		mistake.Line, _ = strconv.Atoi(match[1])
		mistake.Problem = "not valid YAML or JSON: " + match[2]
	}
	switch begins := func(prefix string) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte(prefix)) }; {
	case strings.Contains(mistake.Problem, "UTF-8"):
		mistake.Problem += "; save the file as UTF-8"
	case begins("```"):
		mistake.Problem += "; remove the ``` lines around it"
	case bytes.ContainsRune(data, '\u00a0'):
		line := 1 + bytes.Count(data[:bytes.IndexRune(data, '\u00a0')], []byte("\n"))
		mistake.Problem += fmt.Sprintf("; line %d has a no-break space, so retype its spaces", line)
	case tabIndent.Match(data) && !begins("{"):
		mistake.Problem += "; indent with spaces, not tabs"
	}
	return mistake
}

var jsonToken = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*(?s:.*?)\*/|\t`)

// fromJSON rewrites, line for line, what JSON files hold and the YAML parser
// refuses: comments, tabs and some escapes. It leaves YAML as it is.
func fromJSON(data []byte) []byte {
	plain := jsonToken.ReplaceAllFunc(data, func(token []byte) []byte {
		var text string
		switch {
		case token[0] != '"':
			return append(bytes.Repeat([]byte("\n"), bytes.Count(token, []byte("\n"))), ' ')
		case json.Unmarshal(token, &text) == nil:
			return strconv.AppendQuote(nil, text)
		default:
			return token
		}
	})
	if !bytes.HasPrefix(bytes.TrimSpace(plain), []byte("{")) || !json.Valid(jsonSkeleton(plain)) {
		return data
	}
	return plain
}

var trailingComma = regexp.MustCompile(`,(\s*[}\]])`)

// jsonSkeleton empties the strings, and drops trailing commas, which YAML allows.
func jsonSkeleton(data []byte) []byte {
	return trailingComma.ReplaceAll(jsonToken.ReplaceAll(data, []byte(`""`)), []byte("$1"))
}

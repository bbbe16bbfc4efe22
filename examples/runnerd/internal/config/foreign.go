package config

import (
	"bytes"
	"errors"
	"io"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// This file lends the config's reader and writer, with their limits, to other tools' files.

// Documents returns the YAML or JSON documents of a file.
func Documents(path string, in io.Reader) (documents []*yaml.Node, err error) {
	data, err := readAll(path, in)
	if err != nil {
		return nil, err
	}
	data = fromJSON(bytes.TrimPrefix(data, []byte("\ufeff")))
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			mistake := syntaxMistake(data, err)
			mistake.File = path
			return nil, Mistakes{*mistake}
		case !isNull(document.Content[0]):
			documents = append(documents, document.Content[0])
		}
	}
}

// Reader decodes the documents of one file, which share its limits.
type Reader struct{ decoder decoder }

// NewReader returns a Reader that calls unknown for each key that has a value and no field.
func NewReader(path string, unknown func(key string, line int)) *Reader {
	return &Reader{decoder{report: report{file: &File{path: path, places: places{}}}, unknown: unknown}}
}

// Decode fills what into points to from n, which is at key. A field of type yaml.Node takes anything.
func (r *Reader) Decode(n *yaml.Node, key string, into any) {
	r.decoder.decode(n, reflect.ValueOf(into).Elem(), key, n.Line)
}

// Err returns the [Mistakes] so far, or nil.
func (r *Reader) Err() error { return r.decoder.err() }

// isEmpty reports whether n sets nothing, as most keys of a chart's default values do.
func isEmpty(n *yaml.Node) bool {
	return n.Kind == 0 || isNull(n) || n.Kind != yaml.AliasNode && n.Value == "" && len(n.Content) == 0
}

// Write returns f as YAML, with each text as edit returns it.
func (f *File) Write(edit func(text string) string) string {
	root := describe(reflect.ValueOf(f))
	var tidy func(n *yaml.Node)
	tidy = func(n *yaml.Node) {
		if n.Tag == "!!str" {
			n.SetString(edit(n.Value))
			if _, isBool := parseBool(n.Value); isBool || n.Value == "y" || n.Value == "n" {
				n.Style = yaml.DoubleQuotedStyle // Helm would take it for a boolean.
			}
		}
		for _, child := range n.Content {
			tidy(child)
		}
	}
	tidy(root)
	return toYAML(root)
}

package config

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sigsyaml "sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "write the schema, the manual's keys and the golden files")

const (
	schemaPath = "../../runnerd.schema.json"
	manualPath = "../../../../docs/runnerd.md"
	keysPath   = "../../../../docs/config.md"
	keysMarker = "<!-- The rest is written by: go test ./examples/runnerd/internal/config -update -->\n"
)

func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	assert.Equal(t, read(t, path), got, "%s is out of date: run this test with -update", path)
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// comments holds the comment of each field of the format, by "Type.Field".
type comments map[string]string

func readComments(t *testing.T) comments {
	paths, err := filepath.Glob("file*.go")
	require.NoError(t, err)
	all := comments{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		owner := ""
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				owner = spec.Name.Name
			} else if field, ok := node.(*ast.Field); ok && field.Tag != nil {
				all[owner+"."+field.Names[0].Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
				require.NotNil(t, field.Doc, "%s.%s has no comment", owner, field.Names[0])
			}
		}
	}
	return all
}

func (c comments) of(section reflect.Type, k keyInfo) string { return c[declaration(section, k)] }

func declaration(section reflect.Type, k keyInfo) string {
	if last := len(k.index) - 1; last > 0 {
		return section.FieldByIndex(k.index[:last]).Type.Name() + "." + section.FieldByIndex(k.index).Name
	}
	return section.Name() + "." + section.FieldByIndex(k.index).Name
}

func isOwn(t reflect.Type) bool { return t.PkgPath() == reflect.TypeFor[File]().PkgPath() }

// base strips t of its pointers, lists and maps.
func base(t reflect.Type) reflect.Type {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		t = t.Elem()
	}
	return t
}

// sections returns the sections of the format, each once, as the file first meets them.
func sections(found []reflect.Type, t reflect.Type) []reflect.Type {
	if t = base(t); !isSection(t) || !isOwn(t) || slices.Contains(found, t) {
		return found
	}
	found = append(found, t)
	for _, k := range keysOf(t) {
		found = sections(found, k.typ)
	}
	return found
}

type object = map[string]any

func schemaOf(t reflect.Type) object {
	scalar := func(pattern string, types ...string) object { return object{"type": types, "pattern": pattern} }
	switch {
	case t.Kind() == reflect.Pointer && isSection(t.Elem()):
		return object{"anyOf": []object{schemaOf(t.Elem()), {"type": []string{"boolean", "null"}}}}
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case isSection(t) && isOwn(t):
		return object{"$ref": "#/$defs/" + t.Name()}
	case isSection(t):
		return object{"type": []string{"object", "null"}}
	case t.Kind() == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": schemaOf(t.Elem())}
	case t.Kind() == reflect.Slice && isScalar(t.Elem()):
		return object{"type": []string{"array", "string", "null"}, "items": schemaOf(t.Elem())}
	case t.Kind() == reflect.Slice:
		return object{"type": []string{"array", "null"}, "items": schemaOf(t.Elem())}
	case t == reflect.TypeFor[Duration]():
		return object{"anyOf": []object{{"const": 0}, scalar(`^(0|([0-9.]+ *(ms|s|m|h|d) *)+)$`, "string")}}
	case t == reflect.TypeFor[Size]():
		return scalar(`^[0-9.]+ *([KMGTkmgt][Ii]?)?[Bb]?$`, "string", "integer")
	case t == reflect.TypeFor[Cores]():
		return scalar(`^[0-9.]+m?$`, "string", "number")
	case t.Kind() == reflect.Int:
		return scalar(`^-?[0-9]+$`, "integer", "string")
	case t.Kind() == reflect.Float64:
		return scalar(`^[0-9.]+$`, "number", "string")
	case t.Kind() == reflect.Bool:
		return scalar(`^(true|false|yes|no|on|off)$`, "boolean", "string")
	default:
		return object{"type": []string{"string", "number", "boolean", "null"}}
	}
}

func TestTheSchemaFollowsTheTypes(t *testing.T) {
	c, definitions := readComments(t), object{}
	for _, section := range sections(nil, reflect.TypeFor[File]()) {
		properties, required := object{}, []string{}
		for _, k := range keysOf(section) {
			property := schemaOf(k.typ)
			property["description"], properties[k.name] = c.of(section, k), property
			if k.required {
				required = append(required, k.name)
			}
		}
		definition := object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
		if len(required) == 0 {
			definition["type"] = []string{"object", "null"}
			delete(definition, "required")
		}
		definitions[section.Name()] = definition
	}
	root := definitions["File"].(object)
	delete(definitions, "File")
	root["$schema"], root["title"], root["$defs"] = "https://json-schema.org/draft/2020-12/schema", "runnerd config", definitions
	root["patternProperties"] = object{`^(x-|\$schema$)`: true}
	text, err := json.MarshalIndent(root, "", "  ")
	require.NoError(t, err)
	golden(t, schemaPath, string(text)+"\n")
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	require.NoError(t, err)
	validate := func(text string) error {
		data, err := sigsyaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
		require.NoError(t, err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		require.NoError(t, err)
		return schema.Validate(value)
	}
	for _, path := range fixtures {
		assert.NoError(t, validate(read(t, path)), path)
	}
	for pool, valid := range map[string]bool{
		`max: "3"`: true, "max: 3, idleTimeout: 0, reusable: no": true, "max: 3, runner: {memory: 4 GB, cpu: 500m, args: -v}": true,
		"min: 1": false, "max: many": false, "max: 3, maximum: 3": false, "max: 3, idleTimeout: 300": false,
		"max: 3, runner: {memory: lots}": false, "max: 3, runner: {env: [A]}": false,
	} {
		_, err := Parse("f", []byte(withPool(pool)))
		assert.Equal(t, valid, err == nil, "the loader, on %s: %v", pool, err)
		assert.Equal(t, valid, validate(withPool(pool)) == nil, "the schema, on %s", pool)
	}
}

func describeType(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return describeType(t.Elem())
	case t.Kind() == reflect.Slice:
		return "list of " + describeType(t.Elem())
	case t.Kind() == reflect.Map:
		return "map of " + describeType(t.Elem())
	case isSection(t) && isOwn(t):
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	case isSection(t):
		return "object"
	case isOwn(t):
		return strings.ToLower(t.Name())
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.Int, t.Kind() == reflect.Float64:
		return "number"
	default:
		return "text"
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	prose, _, ok := strings.Cut(read(t, keysPath), keysMarker)
	require.True(t, ok)
	c, text := readComments(t), bytes.NewBufferString(prose+keysMarker)
	for _, section := range sections(nil, reflect.TypeFor[File]()) {
		fmt.Fprintf(text, "\n## %s\n\n| Key | Value | Meaning |\n|---|---|---|\n", section.Name())
		for _, k := range keysOf(section) {
			required := map[bool]string{true: "Required. "}[k.required]
			fmt.Fprintf(text, "| `%s` | %s | %s%s |\n", k.name, describeType(k.typ), required, c.of(section, k))
		}
	}
	golden(t, keysPath, text.String())
}

func TestTheFixturesUseEveryKey(t *testing.T) {
	unused := readComments(t)
	var visit func(v reflect.Value)
	visit = func(v reflect.Value) {
		switch v = reflect.Indirect(v); {
		case !v.IsValid() || !isOwn(base(v.Type())) || isScalar(v.Type()):
		case v.Kind() == reflect.Struct:
			for _, k := range keysOf(v.Type()) {
				if field := v.FieldByIndex(k.index); !field.IsZero() {
					delete(unused, declaration(v.Type(), k))
					visit(field)
				}
			}
		default:
			for _, element := range v.Seq2() {
				visit(element)
			}
		}
	}
	for _, path := range fixtures {
		file, err := Load(path)
		require.NoError(t, err)
		visit(reflect.ValueOf(file))
	}
	assert.Empty(t, unused)
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, manualPath), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		mustParse(t, example[1])
	}
}

package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These bound a file with its aliases expanded.
const (
	maxDepth = 64
	maxCost  = 8 << 20
	nodeCost = 32
)

// decoder fills Go values from YAML nodes by their json tags, which the types of
// Kubernetes and Docker have too. Unlike the YAML library's own, it goes on after a
// mistake, and notes the line of each key.
type decoder struct {
	report
	dir         string
	depth, cost int
	gaveUp      bool
	// unknown is set for another tool's file, and hears of the keys that have no field.
	unknown func(key string, line int)
}

// decode fills v from n. line is that of key.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, key string, line int) {
	defer func() { d.depth-- }()
	if n = d.enter(n, len(key)); n == nil {
		return
	}
	if v.Type() == reflect.TypeFor[yaml.Node]() {
		v.Set(reflect.ValueOf(*n))
		return
	}
	// Charts write an absent value in many ways. Only an optional section, such as emptyDir, means something by {}.
	if d.unknown != nil && isEmpty(n) && (v.Kind() != reflect.Pointer || n.Kind != yaml.MappingNode) {
		return
	}
	d.file.places[strings.ToLower(key)] = place{key: key, line: line}
	if v.Kind() == reflect.Pointer {
		section := isSection(v.Type().Elem())
		on, isSwitch := parseBool(n.Value)
		if isNull(n) && !section || section && isSwitch && !on {
			return
		}
		v.Set(reflect.New(v.Type().Elem()))
		if v = v.Elem(); section && isSwitch {
			n = &yaml.Node{Kind: yaml.MappingNode}
		}
	}
	switch {
	case isSection(v.Type()):
		d.section(n, v, key, line)
	case isNull(n):
	case isScalar(v.Type()):
		d.scalar(n, v, key, line)
	case v.Kind() == reflect.Map:
		d.mapping(n, v, key, line)
	default:
		d.list(n, v, key, line)
	}
}

// enter resolves an alias and charges for the node. It returns nil past a limit.
func (d *decoder) enter(n *yaml.Node, extra int) *yaml.Node {
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.depth++
	d.cost += nodeCost + extra + len(n.Value)
	if !d.gaveUp && (d.depth > maxDepth || d.cost > maxCost) {
		d.add(line, "", "the file is too large or too deep with its aliases expanded: check for an alias inside its own anchor")
		d.gaveUp = true
	}
	if d.gaveUp = d.gaveUp || d.full(); d.gaveUp {
		return nil
	}
	return n
}

func (d *decoder) refuse(line int, key, problem string) {
	d.add(line, key, problem)
	d.spoil(key)
	d.gaveUp = d.gaveUp || key == ""
}

type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// entries returns a mapping's own entries, and then those that it merges in with "<<".
func (d *decoder) entries(n *yaml.Node, key string, line int) (entries []entry, ok bool) {
	if isNull(n) {
		return nil, true
	}
	if n.Kind != yaml.MappingNode {
		d.refuse(line, key, "is "+shape(n)+": give keys and values, written key: value")
		return nil, false
	}
	var bases []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		name, value := d.enter(pair[0], 0), pair[1]
		d.depth--
		if name == nil {
			return nil, false
		}
		switch first, repeated := lines[name.Value]; {
		case name.Kind != yaml.ScalarNode:
			d.add(name.Line, key, "has a key that is "+shape(name)+": put a value that begins with { or [ in quotes")
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		case name.Tag == "!!merge":
			bases = append(bases, value)
		case repeated:
			d.add(name.Line, join(key, name.Value), fmt.Sprintf("is repeated from line %d: keep one", first))
		default:
			lines[name.Value] = name.Line
			entries = append(entries, entry{name.Value, name.Line, value})
		}
	}
	for _, base := range bases {
		for _, e := range d.merged(base, key) {
			if _, overridden := lines[e.name]; !overridden {
				lines[e.name] = e.line
				entries = append(entries, e)
			}
		}
	}
	return entries, !d.gaveUp
}

func (d *decoder) merged(base *yaml.Node, key string) (entries []entry) {
	defer func() { d.depth-- }()
	if n := d.enter(base, 0); n != nil {
		entries, _ = d.entries(n, join(key, "<<"), base.Line)
	}
	return entries
}

func (d *decoder) section(n *yaml.Node, v reflect.Value, key string, line int) {
	entries, ok := d.entries(n, key, line)
	if !ok {
		return
	}
	known := keysOf(v.Type())
	given, meant := map[string]int{}, map[string]bool{}
	for _, e := range entries {
		i := slices.IndexFunc(known, func(k keyInfo) bool { return k.matches(e.name) })
		switch {
		case i >= 0 && given[known[i].name] > 0:
			d.add(e.line, join(key, e.name), fmt.Sprintf("is repeated from line %d: keep one", given[known[i].name]))
		case i >= 0:
			given[known[i].name] = e.line
			d.decode(e.value, v.FieldByIndex(known[i].index), join(key, e.name), e.line)
		case d.unknown != nil:
			if !isEmpty(e.value) {
				d.unknown(join(key, clip(e.name)), e.line)
			}
		case key == "" && (strings.HasPrefix(e.name, "x-") || e.name == "$schema"):
		case !d.full():
			advice, guess := advise(v.Type(), e.name)
			d.add(e.line, join(key, clip(e.name)), advice)
			if guess != "" {
				meant[guess] = true
				d.spoil(join(key, guess))
			}
		}
	}
	for _, k := range known {
		if k.required && given[k.name] == 0 && !meant[k.name] {
			d.refuse(line, join(key, k.name), "is required: add it")
		}
	}
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, key string, line int) {
	entries, _ := d.entries(n, key, line)
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range entries {
		name, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		d.scalar(&yaml.Node{Kind: yaml.ScalarNode, Value: e.name}, name, join(key, e.name), e.line)
		d.decode(e.value, value, join(key, e.name), e.line)
		v.SetMapIndex(name, value)
	}
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, key string, line int) {
	items := n.Content
	switch {
	case n.Kind == yaml.ScalarNode && isScalar(v.Type().Elem()) && !strings.ContainsAny(n.Value, ", \t\n"):
		items = []*yaml.Node{n}
	case n.Kind != yaml.SequenceNode:
		d.refuse(line, key, "is "+shape(n)+": give a list, written [a, b] or with a dash before each item")
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, n := range items {
		if isNull(n) {
			d.refuse(n.Line, item(key, i), "is empty: fill it in or remove it")
		} else {
			d.decode(n, v.Index(i), item(key, i), n.Line)
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// isScalar reports whether a value of t is written as one word or text.
func isScalar(t reflect.Type) bool {
	if pointer := reflect.PointerTo(t); pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) ||
		t.Kind() == reflect.Struct && pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return true
	}
	return !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice, reflect.Pointer}, t.Kind())
}

// isSection reports whether a value of t is written as fixed keys.
func isSection(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isScalar(t) }

// shape names a node without quoting it, since it may be a misplaced secret.
func shape(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > 40 {
		return string(runes[:40]) + "…"
	}
	return text
}

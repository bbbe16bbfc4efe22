package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Describe returns f as YAML in one spelling: anchors are expanded, units and paths
// are resolved, and the defaults that say where things are have been filled in.
// It holds no value of a secret.
func (f *File) Describe() string {
	filled := *f
	filled.Listen, filled.Pools = f.Address(), slices.Clone(f.Pools)
	for i := range filled.Pools {
		filled.Pools[i].fillDefaults()
	}
	return toYAML(describe(reflect.ValueOf(filled)))
}

func toYAML(n *yaml.Node) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(n), encoder.Close()); err != nil {
		return fmt.Sprintf("# The file cannot be shown: %v\n", err)
	}
	return text.String()
}

func (p *Pool) fillDefaults() {
	if p.Provider.GitHub != nil {
		g := *p.Provider.GitHub
		if g.Poll == nil {
			g.ScaleSet = cmp.Or(g.ScaleSet, p.Name)
		}
		g.Webhook = g.Webhook.withRoute(p.Name)
		p.Provider.GitHub = &g
	}
	if p.Provider.Terraform != nil {
		t := *p.Provider.Terraform
		t.Address, t.Webhook = cmp.Or(t.Address, terraformAddress), t.Webhook.withRoute(p.Name)
		p.Provider.Terraform = &t
	}
	if p.Provider.Scalr != nil {
		s := *p.Provider.Scalr
		s.Webhook = s.Webhook.withRoute(p.Name)
		p.Provider.Scalr = &s
	}
	if slices.ContainsFunc(p.Places(), func(b Backend) bool { return b.Process == nil }) {
		p.Runner.Image = p.image
	}
}

func (w *Webhook) withRoute(pool string) *Webhook {
	if w == nil {
		return nil
	}
	routed := *w
	routed.Path = w.route(pool)
	return &routed
}

// describe is the reverse of decode. It leaves out the keys whose values are zero.
func describe(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case isSection(v.Type()):
		for _, k := range keysOf(v.Type()) {
			if field := v.FieldByIndex(k.index); !field.IsZero() {
				n.Content = append(n.Content, textNode(k.name), describe(field))
			}
		}
	case isScalar(v.Type()):
		return describeScalar(v)
	case v.Kind() == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			n.Content = append(n.Content, describeScalar(key), describe(v.MapIndex(key)))
		}
	default:
		if n.Kind = yaml.SequenceNode; isScalar(v.Type().Elem()) {
			n.Style = yaml.FlowStyle
		}
		for _, element := range v.Seq2() {
			n.Content = append(n.Content, describe(element))
		}
	}
	return n
}

func describeScalar(v reflect.Value) *yaml.Node {
	if v.Kind() == reflect.String {
		return textNode(v.String())
	}
	text := fmt.Sprint(v.Interface())
	if v.Type().PkgPath() != reflect.TypeFor[File]().PkgPath() {
		// The types of Kubernetes and Docker are written as in JSON.
		if data, err := json.Marshal(v.Interface()); err == nil && json.Unmarshal(data, &text) == nil {
			return textNode(text)
		} else if err == nil {
			text = string(data)
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
}

func textNode(text string) *yaml.Node {
	n := &yaml.Node{}
	n.SetString(text)
	return n
}

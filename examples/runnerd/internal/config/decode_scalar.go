package config

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

// scalar goes by the type that v needs, not by the one that YAML guesses: "20" is a
// number, and 1.10 or no is a text, as written.
func (d *decoder) scalar(n *yaml.Node, v reflect.Value, key string, line int) {
	switch {
	case n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Value == "name" && strings.HasSuffix(key, "]"):
		d.refuse(line, key, "is a mapping: give the name alone, as in [regcred]")
	case n.Kind != yaml.ScalarNode:
		d.refuse(line, key, "is "+shape(n)+": give a single value, in quotes if it holds brackets or a colon")
	case strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!"):
		d.refuse(line, key, "begins with !, which YAML takes for a tag: put it in quotes")
	default:
		d.warnIfUnexpanded(key, n.Value, line)
		if err := d.set(n, v); err != nil {
			d.refuse(line, key, fmt.Sprintf("is %q: %v", clip(n.Value), err))
		}
	}
}

func (d *decoder) set(n *yaml.Node, v reflect.Value) error {
	text := strings.TrimSpace(n.Value)
	switch target := v.Addr().Interface().(type) {
	case *Path:
		return d.setPath(target, text)
	case *resource.Quantity:
		return setQuantity(target, text)
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case json.Unmarshaler:
		if n.Tag == "!!int" {
			return target.UnmarshalJSON([]byte(text))
		}
		return target.UnmarshalJSON(strconv.AppendQuote(nil, text))
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(n.Value)
	case v.Kind() == reflect.Bool:
		value, ok := parseBool(text)
		if !ok {
			return errors.New("give true or false")
		}
		v.SetBool(value)
	case v.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return errors.New("give a number, such as 0.8")
		}
		v.SetFloat(value)
	case v.CanInt(), v.CanUint():
		return setInteger(v, text)
	default:
		return errors.New("this key cannot be set from a file")
	}
	return nil
}

func (d *decoder) setPath(p *Path, text string) error {
	switch {
	case strings.HasPrefix(text, "~") || strings.HasPrefix(text, "$"):
		return errors.New("no shell expands it, so give the full path")
	case text == "" || filepath.IsAbs(text):
		*p = Path(text)
	default:
		*p = Path(filepath.Join(d.dir, text))
	}
	return nil
}

// hugeExponent is a quantity on which Kubernetes's parser would spend minutes.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func setQuantity(q *resource.Quantity, text string) (err error) {
	var size Size
	if len(text) < 64 && !hugeExponent.MatchString(text) {
		if *q, err = resource.ParseQuantity(text); err == nil {
			return nil
		}
	}
	if size.UnmarshalText([]byte(text)) != nil {
		return errors.New("give a quantity, such as 500m, 2 or 4Gi")
	}
	*q = *resource.NewQuantity(int64(size), resource.BinarySI)
	return nil
}

func setInteger(v reflect.Value, text string) error {
	base := 10
	if v.Kind() != reflect.Int {
		base = 0 // A type of Kubernetes or Docker, in which 0644 is a file's mode.
	}
	value, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), base, 64)
	switch {
	case err == nil && v.CanInt() && !v.OverflowInt(value):
		v.SetInt(value)
	case err == nil && v.CanUint() && value >= 0 && !v.OverflowUint(uint64(value)):
		v.SetUint(uint64(value))
	case err == nil || errors.Is(err, strconv.ErrRange):
		return errors.New("that is out of range")
	default:
		return errors.New("give a whole number")
	}
	return nil
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	default:
		return false, false
	}
}

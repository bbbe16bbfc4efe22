package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// keyInfo is one key of a section.
type keyInfo struct {
	name     string
	index    []int
	typ      reflect.Type
	required bool
}

// matches takes Docker's keys, which begin with a capital, in any case, as Docker does.
func (k keyInfo) matches(name string) bool {
	return name == k.name || unicode.IsUpper(rune(k.name[0])) && strings.EqualFold(name, k.name)
}

// keysOf returns the keys of a section, with those of the sections that it embeds.
func keysOf(t reflect.Type) (keys []keyInfo) {
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case !field.IsExported() || name == "-":
		case field.Anonymous && name == "":
			for _, k := range keysOf(field.Type) {
				k.index = slices.Concat(field.Index, k.index)
				keys = append(keys, k)
			}
		default:
			keys = append(keys, keyInfo{cmp.Or(name, field.Name), field.Index, field.Type, field.Tag.Get("required") != ""})
		}
	}
	return keys
}

// advise says what to do about a key that the section t lacks. guess is the key of
// t that was probably meant, if there is one.
func advise(t reflect.Type, name string) (advice, guess string) {
	keys, name := keysOf(t), clip(name)
	if hint, ok := foreignKeys[t][name]; ok {
		return "unknown key: " + hint, strings.TrimPrefix(hint, "use ")
	}
	if len(keys) == 0 {
		return "unknown key: this section takes none", ""
	}
	if slices.ContainsFunc(keys, func(k keyInfo) bool { return k.name == name+"Env" }) {
		return fmt.Sprintf("unknown key: a secret does not go in this file, so use %[1]sEnv, %[1]sFile or %[1]sSecret", name), name + "Env"
	}
	// Two sections call the same thing by two names.
	synonym := map[string]string{"url": "address", "address": "url"}[name]
	far := func(k keyInfo) int {
		if k.name == synonym {
			return 0
		}
		return distance(fold(name), fold(k.name))
	}
	nearest := slices.MinFunc(keys, func(a, b keyInfo) int { return cmp.Compare(far(a), far(b)) })
	if far(nearest) > 0 {
		if homes := findHomes(t, "", name, 3); len(homes) > 0 {
			return fmt.Sprintf("misplaced key: indent it under %s", homes[0]), ""
		}
		if homes := findHomes(reflect.TypeFor[File](), "", name, 6); len(homes) > 0 {
			return fmt.Sprintf("misplaced key: it belongs %s; the nearest key here is %q", describeHome(homes[0]), nearest.name), ""
		}
	}
	if far(nearest) <= 1+len(name)/4 {
		return fmt.Sprintf("unknown key: did you mean %q?", nearest.name), nearest.name
	}
	return fmt.Sprintf("unknown key: the nearest valid one is %q", nearest.name), ""
}

func describeHome(home string) string {
	if home == "" {
		return "at the top level"
	}
	return "under " + home
}

// findHomes returns the sections in t that have the key name, shallowest first.
func findHomes(t reflect.Type, path, name string, depth int) (homes []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		if t.Kind() == reflect.Slice {
			path += "[]"
		}
		t = t.Elem()
	}
	if depth == 0 || !isSection(t) {
		return nil
	}
	for _, k := range keysOf(t) {
		if k.name == name {
			return []string{path}
		}
		homes = append(homes, findHomes(k.typ, join(path, k.name), name, depth-1)...)
	}
	slices.SortStableFunc(homes, func(a, b string) int { return strings.Count(a, ".") - strings.Count(b, ".") })
	return homes
}

// fold makes idle_timeout and Idle-Timeout the same as idleTimeout.
func fold(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(name))
}

// distance counts the letters to add, drop, change or swap to make b of a.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			if i == 0 || j == 0 {
				rows[i][j] = i + j
				continue
			}
			change := rows[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			rows[i][j] = min(change, rows[i-1][j]+1, rows[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
			}
		}
	}
	return rows[len(a)][len(b)]
}

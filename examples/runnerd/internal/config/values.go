package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is written like 90s, 5m, 1h30m or 7d.
type Duration time.Duration

var leadingDays = regexp.MustCompile(`^(\d{1,4})d`)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	rest, days := strings.Join(strings.Fields(string(text)), ""), 0
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, _ = strconv.Atoi(match[1])
		if rest = rest[len(match[0]):]; rest == "" {
			rest = "0"
		}
	}
	parsed, err := time.ParseDuration(rest)
	total := parsed + time.Duration(days)*24*time.Hour
	if err != nil || parsed < 0 || total < 0 || total > 0 && total < time.Millisecond {
		return errors.New("give a time with its unit, such as 90s, 5m, 1h30m or 7d")
	}
	*d = Duration(total)
	return nil
}

// String returns d as it would be written.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Size is a number of bytes, written like 4Gi or 4GiB (powers of 1,024), or 4G or
// 4GB (powers of 1,000).
type Size int64

var sizeForm = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?(b?)$`)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	match := sizeForm.FindStringSubmatch(string(text))
	if match == nil {
		return errors.New("give a size, such as 512Mi, 4Gi or 4GB")
	}
	number, prefix, binary, bytes := match[1], strings.ToUpper(match[2]), match[3], match[4]
	if prefix != match[2] && binary+bytes == "" {
		// To Docker 512m is mebibytes, and to Kubernetes thousandths of a byte.
		return fmt.Errorf("tools disagree on that unit, so write %[1]s%[2]si or %[1]s%[2]sB", number, prefix)
	}
	value, _ := strconv.ParseFloat(number, 64)
	if prefix != "" {
		base := 1000.0
		if binary != "" {
			base = 1024
		}
		value *= math.Pow(base, float64(strings.Index("KMGT", prefix)+1))
	}
	if value > 1<<52 {
		return errors.New("give at most 4096Ti")
	}
	*s = Size(math.Round(value))
	return nil
}

// String returns s in the largest unit that divides it.
func (s Size) String() string {
	for power := 4; power > 0 && s != 0; power-- {
		prefix := "KMGT"[power-1 : power]
		if unit := Size(1) << (10 * power); s%unit == 0 {
			return fmt.Sprintf("%d%si", s/unit, prefix)
		}
		if unit := Size(math.Pow10(3 * power)); s%unit == 0 {
			return fmt.Sprintf("%d%sB", s/unit, prefix)
		}
	}
	return strconv.FormatInt(int64(s), 10)
}

// Cores is an amount of CPU, written like 2, 0.5 or 500m.
type Cores float64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Cores) UnmarshalText(text []byte) error {
	number, milli := strings.CutSuffix(string(text), "m")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return errors.New("give a number of cores, such as 2, 0.5 or 500m")
	}
	if milli {
		value /= 1000
	}
	*c = Cores(value)
	return nil
}

// Days is a weekday or a range of them, written like mon, Monday or fri-sun.
type Days struct{ first, last time.Weekday }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Days) UnmarshalText(text []byte) error {
	first, last, isRange := strings.Cut(strings.ReplaceAll(string(text), "–", "-"), "-")
	if !isRange {
		last = first
	}
	if d.first, d.last = weekday(first), weekday(last); d.first < 0 || d.last < 0 {
		return errors.New("give a weekday or a range of them, such as sat or mon-fri")
	}
	return nil
}

func weekday(name string) time.Weekday {
	name = strings.ToLower(strings.TrimSpace(name))
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day
		}
	}
	return -1
}

func (d Days) list() []time.Weekday {
	days := []time.Weekday{d.first}
	for day := d.first; day != d.last; {
		day = (day + 1) % 7
		days = append(days, day)
	}
	return days
}

// String returns d as it would be written.
func (d Days) String() string {
	if d.first == d.last {
		return d.first.String()[:3]
	}
	return d.first.String()[:3] + "-" + d.last.String()[:3]
}

// Path is a path on the daemon's host. A relative one starts at the config file's
// directory, and is absolute once loaded.
type Path string

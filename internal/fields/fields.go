// Package fields collects the mistakes in a config, so that a constructor can
// report them all at once, each under the path of its field.
package fields

import (
	"errors"
	"fmt"
)

// ErrInvalid is the kind of every [Error].
var ErrInvalid = errors.New("invalid")

// Error is one mistake in one field.
type Error struct {
	// Field is the path of the field, such as "Pools[1].Runner.Memory".
	Field string
	// Problem says what is wrong and how to mend it.
	Problem string
}

func (e *Error) Error() string { return e.Field + ": " + e.Problem }

// Unwrap returns [ErrInvalid].
func (e *Error) Unwrap() error { return ErrInvalid }

// List gathers mistakes. The zero value is empty and ready for use.
type List struct{ errs []error }

// Addf records a mistake in field.
func (l *List) Addf(field, format string, args ...any) {
	l.errs = append(l.errs, &Error{Field: field, Problem: fmt.Sprintf(format, args...)})
}

// Nest records every mistake in err under the path prefix. A nil err adds nothing.
func (l *List) Nest(prefix string, err error) {
	for _, e := range Split(err) {
		field := prefix
		if prefix != "" && e.Field != "" && e.Field[0] != '[' {
			field += "."
		}
		l.errs = append(l.errs, &Error{Field: field + e.Field, Problem: e.Problem})
	}
}

// Err returns the mistakes, one to a line, or nil if there are none.
func (l *List) Err() error { return errors.Join(l.errs...) }

// Split returns the mistakes in err. One that names no field gets an empty path.
func Split(err error) []*Error {
	var field *Error
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &field):
		return []*Error{{Problem: err.Error()}}
	}
	switch wrapper := err.(type) { //nolint:errorlint // Walks the tree one level at a time.
	case *Error:
		return []*Error{wrapper}
	case interface{ Unwrap() []error }:
		var all []*Error
		for _, part := range wrapper.Unwrap() {
			all = append(all, Split(part)...)
		}
		return all
	default:
		return Split(errors.Unwrap(err))
	}
}

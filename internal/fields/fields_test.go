package fields_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/internal/fields"
)

func ExampleList() {
	var pool, config fields.List
	pool.Addf("Max", "is %d: give at least 1", 0)
	config.Addf("Name", "is required")
	config.Nest("Pools[1]", pool.Err())
	fmt.Println(config.Err())
	// Output:
	// Name: is required
	// Pools[1].Max: is 0: give at least 1
}

func TestEmptyListIsNoError(t *testing.T) {
	var list fields.List
	list.Nest("Pools", nil)
	assert.NoError(t, list.Err())
	assert.Empty(t, fields.Split(nil))
}

func TestNestJoinsPaths(t *testing.T) {
	for _, test := range []struct{ prefix, field, want string }{
		{"Pool", "Max", "Pool.Max"}, {"Pools", "[0].Max", "Pools[0].Max"}, {"", "Max", "Max"}, {"Pool", "", "Pool"},
	} {
		var list fields.List
		list.Nest(test.prefix, &fields.Error{Field: test.field, Problem: "is wrong"})
		assert.EqualError(t, list.Err(), test.want+": is wrong")
	}
}

func TestPlainErrorBecomesAMistakeInItsField(t *testing.T) {
	var list fields.List
	list.Nest("Scaler", errors.New("is 100% wrong"))
	assert.EqualError(t, list.Err(), "Scaler: is 100% wrong")
	assert.ErrorIs(t, list.Err(), fields.ErrInvalid)
}

func TestSplitFindsEveryMistakeInATree(t *testing.T) {
	a, b := &fields.Error{Field: "A", Problem: "a"}, &fields.Error{Field: "B", Problem: "b"}
	tree := fmt.Errorf("config: %w", errors.Join(a, errors.New("plain"), errors.Join(fmt.Errorf("inner: %w", b))))
	assert.Equal(t, []*fields.Error{a, {Problem: "plain"}, b}, fields.Split(tree))
}

package operator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/joinery/joinery/row"
)

// Custom is an aggregate function of the embedding program. Slots: its own,
// then the count of rows on which Accumulate failed and the latest reason.
type Custom struct {
	Name       string
	Width      int
	Accumulate func(state, args []row.Value, weight int64) error
	Finish     func(state []row.Value) (row.Value, error)

	trial []row.Value
}

// Slots implements Fold.
func (c *Custom) Slots() int { return c.Width + 2 }

// Add implements Fold. A row that fails fails again when it is retracted, which brings its group back.
func (c *Custom) Add(env *Env, _ Group, slots, args []row.Value, weight int64) {
	c.trial = append(c.trial[:0], slots[:c.Width]...)
	if err := c.guard(func() error { return c.Accumulate(c.trial, args, weight) }); err != nil {
		bump(&slots[c.Width], weight)
		slots[c.Width+1] = row.String(err.Error())
		return
	}
	for i, v := range c.trial {
		if !v.Same(slots[i]) {
			slots[i] = env.Arena.Clone(v)
		}
	}
}

// Result implements Fold.
func (c *Custom) Result(slots []row.Value) (result row.Value, err error) {
	if slots[c.Width].Int() != 0 {
		return row.Null, errors.New(slots[c.Width+1].Text())
	}
	err = c.guard(func() (err error) {
		result, err = c.Finish(slices.Clone(slots[:c.Width]))
		return err
	})
	return result, err
}

func (c *Custom) guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s panicked: %v", c.Name, cause)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	return nil
}

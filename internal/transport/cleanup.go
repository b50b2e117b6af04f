package transport

import (
	"errors"
	"slices"
)

// Cleanup frees the parts of a resource, even if only some of them were made.
type Cleanup []func() error

// Add notes how to undo the latest step.
func (c *Cleanup) Add(undo func() error) { *c = append(*c, undo) }

// AddFunc is Add for a step whose undoing cannot fail.
func (c *Cleanup) AddFunc(undo func()) {
	c.Add(func() error {
		undo()
		return nil
	})
}

// Close undoes every step, latest first.
func (c *Cleanup) Close() error {
	var errs []error
	for _, undo := range slices.Backward(*c) {
		errs = append(errs, undo())
	}
	*c = nil
	return errors.Join(errs...)
}

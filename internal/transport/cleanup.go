package transport

import (
	"errors"
	"slices"
)

// Cleanup undoes the making of a compound resource, whole or partial.
type Cleanup []func() error

// Add notes how to undo the latest step.
func (c *Cleanup) Add(undo func() error) { *c = append(*c, undo) }

// Close undoes every step, latest first.
func (c *Cleanup) Close() error {
	var errs []error
	for _, undo := range slices.Backward(*c) {
		errs = append(errs, undo())
	}
	*c = nil
	return errors.Join(errs...)
}

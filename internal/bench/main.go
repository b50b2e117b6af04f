// Command bench measures rdmaprobed against its targets. It runs every
// benchmark, or those that its arguments name. A missed target is reported, and
// is no error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

const nullName = "null"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, chosen []string) (err error) {
	names := []string{nullName}
	for _, c := range comparisons {
		names = append(names, c.name)
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no benchmark %q; choose from %v", name, names)
		}
	}
	if len(chosen) == 0 {
		chosen = names
	}
	pairs, err := pairCount()
	if err != nil {
		return err
	}

	if slices.Contains(chosen, nullName) {
		if err := benchNull(ctx, os.Stdout); err != nil {
			return err
		}
	}
	inLab := slices.DeleteFunc(slices.Clone(comparisons), func(c comparison) bool { return !slices.Contains(chosen, c.name) })
	if len(inLab) == 0 {
		return nil
	}
	b, err := startBench(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.lab.Close()) }()
	for _, c := range inLab {
		if err := c.run(ctx, b, pairs, os.Stdout); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

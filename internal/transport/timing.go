package transport

import (
	"context"
	"errors"
	"time"
)

// Timing is how long each step of a batch of connections took.
type Timing []Step

// Step is one step, taken by every connection of a batch before any takes the next.
type Step struct {
	Name     string
	Teardown bool
	Total    time.Duration
	Each     []time.Duration
}

// Stage is the work of one Step.
type Stage struct {
	Name     string
	Teardown bool
	// Start takes the step for one connection, or begins it if Await is set.
	Start func(connection int) error
	// Await waits for any connection to end the step, and says which did.
	Await func(context.Context) (connection int, err error)
}

// StepError is the failure of one step.
type StepError struct {
	Step string
	Err  error
}

func (e *StepError) Error() string { return e.Step + ": " + e.Err.Error() }
func (e *StepError) Unwrap() error { return e.Err }

// FailedStep names the step in which err arose, or is "".
func FailedStep(err error) string {
	if failure, ok := errors.AsType[*StepError](err); ok {
		return failure.Step
	}
	return ""
}

// RunStages takes count connections through the stages and times them. An
// error names the stage that failed.
func RunStages(ctx context.Context, count int, stages []Stage) (Timing, error) {
	timing := make(Timing, 0, len(stages))
	for _, stage := range stages {
		step, err := stage.run(ctx, count)
		if err != nil {
			return timing, &StepError{stage.Name, err}
		}
		timing = append(timing, step)
	}
	return timing, nil
}

func (s Stage) run(ctx context.Context, count int) (Step, error) {
	step := Step{Name: s.Name, Teardown: s.Teardown, Each: make([]time.Duration, count)}
	started := make([]time.Time, count)
	for connection := range count {
		// A teardown step that waits for no peer frees resources, so it runs even after the deadline.
		if err := ctx.Err(); err != nil && (!s.Teardown || s.Await != nil) {
			return step, err
		}
		started[connection] = time.Now()
		if err := s.Start(connection); err != nil {
			return step, err
		}
		step.Each[connection] = time.Since(started[connection])
	}
	for pending := count; s.Await != nil && pending > 0; pending-- {
		connection, err := s.Await(ctx)
		if err != nil {
			return step, err
		}
		step.Each[connection] = time.Since(started[connection])
	}
	step.Total = time.Since(started[0])
	return step, nil
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

func healthcheckCommand(app *kingpin.Application) command {
	cmd := app.Command("healthcheck", "Say in one line whether this node is fit for jobs. "+
		"It exits with 1 only for a network fault of this node's own.")
	url := cmd.Flag("url", "The daemon of the node to check.").Default(defaultURL).String()
	cleanFor := cmd.Flag("clean-for", "Pass only if the node is shown to have had no fault for this long.").
		PlaceHolder("DURATION").Default("0s").String()
	asJSON := cmd.Flag("json", "Print JSON.").Bool()
	return func(ctx context.Context) (api.Verdict, error) {
		past, err := api.ParseCleanFor(*cleanFor)
		if err != nil {
			return api.Unknown, fmt.Errorf("--clean-for: %w", err)
		}
		fitness, err := api.FetchHealthcheck[triage.Fitness](ctx, *url, past)
		switch {
		case err != nil && *asJSON:
			return api.Unknown, err
		case *asJSON:
			return printed(statusOfFitness(fitness), printJSON(fitness))
		case err != nil: // schedulers show only standard output, and the line has no room for the URL
			fitness = triage.Fitness{Verdict: triage.FitnessUnknown, Reason: cmp.Or(errors.Unwrap(err), err).Error()}
		}
		return printed(statusOfFitness(fitness), view.WriteFitness(os.Stdout, fitness))
	}
}

func statusOfFitness(fitness triage.Fitness) api.Verdict {
	switch fitness.Verdict {
	case triage.Fit:
		return api.Healthy
	case triage.Unfit:
		return api.Unhealthy
	default:
		return api.Unknown
	}
}

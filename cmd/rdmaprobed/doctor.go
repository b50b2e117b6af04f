package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/doctor"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

func doctorCommand(app *kingpin.Application, configFile *string) command {
	cmd := app.Command("doctor", "Tell whether this host is fit to probe, and how to mend it. Changes nothing.")
	url := cmd.Flag("url", "Where the local daemon serves its status, or would.").Default(defaultURL).String()
	timeout := cmd.Flag("timeout", "How long to spend on all peers together.").Default("15s").Duration()
	asJSON := cmd.Flag("json", "Print JSON.").Bool()
	return func(ctx context.Context) (api.Verdict, error) {
		if *timeout <= 0 {
			return api.Unknown, fmt.Errorf("--timeout is %v; it must be above 0", *timeout)
		}
		request := doctor.Request{ConfigFile: *configFile, URL: *url, Timeout: *timeout, Identify: identify}
		report := doctor.Examine(ctx, request)
		if ctx.Err() != nil { // an interrupted check would be reported as a fault
			return api.Unknown, errors.New("interrupted before the checks ended")
		}
		if *asJSON {
			return printed(report.Health(), printJSON(report))
		}
		return printed(report.Health(), view.WriteDoctor(os.Stdout, report))
	}
}

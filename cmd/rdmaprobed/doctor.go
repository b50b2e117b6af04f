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
	url := cmd.Flag("url", "Where the local daemon serves its status, or would.").Default("http://127.0.0.1:14791").String()
	timeout := cmd.Flag("timeout", "How long to spend on all peers together.").Default("15s").Duration()
	asJSON := cmd.Flag("json", "Print JSON.").Bool()
	return func(ctx context.Context) (api.Verdict, error) {
		if *timeout <= 0 {
			return api.Unknown, fmt.Errorf("--timeout is %v; it must be above 0", *timeout)
		}
		outcome := doctor.Examine(ctx, doctor.Request{ConfigFile: *configFile, URL: *url, Timeout: *timeout, Identify: identify})
		if ctx.Err() != nil { // whatever was cut short would read as a fault
			return api.Unknown, errors.New("interrupted before the checks ended")
		}
		if *asJSON {
			return printed(outcome.Health(), writeJSON(os.Stdout, outcome))
		}
		return printed(outcome.Health(), view.WriteDoctor(os.Stdout, outcome))
	}
}

package main

import (
	"cmp"
	"context"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/report"
)

func checkConfigCommand(app *kingpin.Application, configFile *string) command {
	cmd := app.Command("check-config", "Check a config file, without DNS or devices, and print it with every default filled in.")
	file := cmd.Arg("file", "The file; by default, --config.file.").String()
	return func(context.Context) (report.Verdict, error) {
		cfg, err := config.Load(cmp.Or(*file, *configFile))
		if err != nil {
			return report.Unhealthy, err
		}
		effective, err := cfg.YAML()
		if err == nil {
			_, err = os.Stdout.Write(effective)
		}
		return printed(report.Healthy, err)
	}
}

package main

import (
	"cmp"
	"context"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

// rateFlag is a rate in bytes a second.
type rateFlag float64

func (r *rateFlag) String() string { return units.FormatRate(float64(*r)) }

func (r *rateFlag) Set(text string) error {
	rate, err := units.ParseRate(text)
	if err != nil {
		return err
	}
	*r = rateFlag(rate)
	return nil
}

func checkConfigCommand(app *kingpin.Application, configFile *string) command {
	cmd := app.Command("check-config", "Check a config file, without DNS or devices. "+
		"Print it with every default filled in, and on standard error which nodes get which rails, "+
		"what it will cost a node, and what looks like a mistake.")
	file := cmd.Arg("file", "The file; by default, --config.file.").String()
	node := cmd.Flag("node", "The node to give the cost for; by default the file's node, or else the busiest peer.").
		String()
	rails := cmd.Flag("rails", "How many RDMA ports to assume, if the file names no rails.").Default("8").Uint8()
	strict := cmd.Flag("strict", "Exit with 1 after a warning too.").Bool()
	var assumed plan.Assumption
	cmd.Flag("rate", "The rate to assume for an RDMA rail that the file gives none.").
		Default("100Gbit").SetValue((*rateFlag)(&assumed.BytesPerSecond))
	cmd.Flag("infiniband", "Assume InfiniBand, and not RoCE v2.").BoolVar(&assumed.InfiniBand)
	return func(context.Context) (api.Verdict, error) {
		cfg, err := config.Load(cmp.Or(*file, *configFile))
		if err != nil {
			return api.Unhealthy, err
		}
		effective, err := cfg.YAML()
		if err == nil {
			_, err = os.Stdout.Write(effective)
		}
		warnings := 0
		if err == nil {
			assumed.Rails = int(*rails)
			warnings, err = view.WriteSummary(os.Stderr, cfg, *node, assumed)
		}
		if *strict && warnings > 0 {
			return printed(api.Unhealthy, err)
		}
		return printed(api.Healthy, err)
	}
}

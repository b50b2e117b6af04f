package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// costFlags stand in for what check-config cannot see.
type costFlags struct {
	node       string
	rails      uint8
	rate       rateFlag
	infiniBand bool
}

// rateFlag is bytes a second.
type rateFlag float64

func (r *rateFlag) String() string { return units.FormatRate(float64(*r)) }

func (r *rateFlag) Set(text string) error {
	rate, err := units.ParseRate(text)
	if err != nil {
		return fmt.Errorf("--rate %w", err)
	}
	*r = rateFlag(rate)
	return nil
}

func checkConfigCommand(app *kingpin.Application, configFile *string) command {
	cmd := app.Command("check-config", "Check a config file, without DNS or devices. Print it with every default filled in, and on standard error what it will cost a node.")
	file := cmd.Arg("file", "The file; by default, --config.file.").String()
	var flags costFlags
	cmd.Flag("node", "The node to give the cost for; by default the file's node, or else the busiest peer.").StringVar(&flags.node)
	cmd.Flag("rails", "How many RDMA ports to assume, if the file names no rails.").Default("8").Uint8Var(&flags.rails)
	cmd.Flag("rate", "The rate to assume for an RDMA rail that the file gives none.").Default("100Gbit").SetValue(&flags.rate)
	cmd.Flag("infiniband", "Assume InfiniBand, and not RoCE v2.").BoolVar(&flags.infiniBand)
	return func(context.Context) (api.Verdict, error) {
		cfg, err := config.Load(cmp.Or(*file, *configFile))
		if err != nil {
			return api.Unhealthy, err
		}
		effective, err := cfg.YAML()
		if err == nil {
			_, err = os.Stdout.Write(effective)
		}
		if err == nil {
			_, err = os.Stderr.WriteString(describeFleet(cfg) + describeMaintenance(cfg) + flags.describeCost(cfg))
		}
		return printed(api.Healthy, err)
	}
}

// describeFleet shows a group_label that matches nothing.
func describeFleet(cfg *config.Config) string {
	sizes := map[string]int{}
	for _, peer := range cfg.Peers {
		sizes[peer.Group]++
	}
	ungrouped := sizes[""]
	delete(sizes, "")
	return fmt.Sprintf("Nodes: %d. Groups: %d. Nodes without a group: %d.\n", len(cfg.Peers), len(sizes), ungrouped)
}

func describeMaintenance(cfg *config.Config) string {
	if len(cfg.MaintenanceFiles) == 0 {
		return ""
	}
	text := "In maintenance: " + cmp.Or(strings.Join(cfg.Maintenance, ","), "no node") + "\n"
	for _, path := range cfg.MaintenanceFiles {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			text += path + " does not exist, and counts as empty until it does.\n"
		}
	}
	return text
}

func (f costFlags) describeCost(cfg *config.Config) string {
	node, role := cmp.Or(f.node, cfg.Node), ""
	if node == "" {
		node, role = plan.Busiest(cfg), ", the busiest peer (--node)"
	} else if len(plan.Select(cfg).Probers(node)) == 0 {
		role = ", which is not among the peers"
	}
	assumed := plan.Assumption{Rails: int(f.rails), BytesPerSecond: float64(f.rate), InfiniBand: f.infiniBand}
	rails := assumed.RailsOf(cfg, node)
	calculated := plan.Of(cfg, node, rails)

	text := fmt.Sprintf("Calculated cost for %s%s:\n%s", format.Clean(node), role, calculated.Text())
	if assumptions := f.assumptions(cfg, rails); len(assumptions) > 0 {
		text += "Assumed: " + strings.Join(assumptions, "; ") + ".\n"
	}
	for _, excess := range calculated.Excesses {
		text += "warning: " + excess + "\n"
	}
	return text
}

// assumptions lists those that the figures depend on.
func (f costFlags) assumptions(cfg *config.Config, rails []plan.Rail) []string {
	lacksRate := func(transport string) bool {
		return slices.ContainsFunc(rails, func(r plan.Rail) bool { return r.Transport == transport && r.Rate == 0 })
	}
	var assumptions []string
	if len(cfg.Rails) == 0 {
		assumptions = append(assumptions, fmt.Sprintf("RDMA ports, %d on each node (--rails)", f.rails))
	}
	if lacksRate(probe.TransportVerbs) {
		assumptions = append(assumptions, format.Rate(float64(f.rate))+" (--rate)")
	}
	if f.infiniBand {
		assumptions = append(assumptions, "InfiniBand")
	} else if slices.ContainsFunc(rails, func(r plan.Rail) bool { return r.Transport == probe.TransportVerbs }) {
		assumptions = append(assumptions, "RoCE v2 (--infiniband)")
	}
	for _, transport := range []string{probe.TransportTCP, probe.TransportFabric, probe.TransportPSM2} {
		if lacksRate(transport) {
			assumptions = append(assumptions, "1 Gbit/s on "+transport+" rails (give them a rate)")
		}
	}
	return assumptions
}

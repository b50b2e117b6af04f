package main

import (
	"context"
	"net/netip"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/fleet"
	"github.com/rdmaprobed/rdmaprobed/internal/probe"
	"github.com/rdmaprobed/rdmaprobed/internal/report"
	"github.com/rdmaprobed/rdmaprobed/internal/status"
)

func addFilterFlags(cmd *kingpin.CmdClause) *report.Filter {
	filter := &report.Filter{}
	cmd.Flag("rail", "Only the links that start on this rail.").StringVar(&filter.Rail)
	cmd.Flag("probe", "Only the links of the probe with this name.").StringVar(&filter.Probe)
	cmd.Flag("kind", "Only the links of this kind of probe: latency, bandwidth or cm.").
		EnumVar((*string)(&filter.Kind), string(probe.Latency), string(probe.Bandwidth), string(probe.CM))
	return filter
}

func statusCommand(app *kingpin.Application) command {
	cmd := app.Command("status", "Show a node's links, worst first, or with --since what befell them.")
	flags, filter := addQueryFlags(cmd), addFilterFlags(cmd)
	abnormal := cmd.Flag("abnormal", "Only the links that are not up, or have failed or stalled.").Bool()
	all := cmd.Flag("all", "Give each link a line, however many there are.").Bool()
	return func(ctx context.Context) (report.Verdict, error) {
		query, err := flags.query(time.Now())
		if err != nil {
			return report.Unknown, err
		}
		snapshot, err := chosenLinks(ctx, flags.url, query.Nodes, *filter)
		if err != nil {
			return report.Unknown, err
		}
		layout := report.Layout{Screen: report.ScreenOf(os.Stdout), Fold: !*all, OnlyAbnormal: *abnormal}
		if !query.Window.IsZero() {
			return showPast(ctx, flags, layout, snapshot, query.Window)
		}
		verdict := report.Health(snapshot)
		if !flags.asJSON {
			return printed(verdict, layout.Status(os.Stdout, snapshot))
		}
		if *abnormal {
			snapshot.Links = report.Abnormal(snapshot.Links)
		}
		return printed(verdict, writeJSON(os.Stdout, snapshot))
	}
}

// chosenLinks asks the fleet only for addresses that the node itself does not know.
func chosenLinks(ctx context.Context, url string, nodes []string, filter report.Filter) (status.Snapshot, error) {
	snapshot, err := report.Fetch(ctx, url)
	if err != nil {
		return snapshot, err
	}
	var known, foreign []string
	for _, node := range nodes {
		if _, err := netip.ParseAddr(node); err == nil && len(report.Only(snapshot, []string{node}).Peers) == 0 {
			foreign = append(foreign, node)
		} else {
			known = append(known, node)
		}
	}
	if len(foreign) > 0 {
		owners, err := report.FetchMatrix(ctx, url, fleet.Query{Nodes: foreign})
		if err != nil {
			return snapshot, err
		}
		known = append(known, owners.Focus...)
	}
	return filter.Apply(report.Only(snapshot, known))
}

func showPast(ctx context.Context, flags *queryFlags, layout report.Layout, snapshot status.Snapshot, window fleet.Window) (report.Verdict, error) {
	gathered, err := report.FetchMatrix(ctx, flags.url, fleet.Query{Nodes: []string{snapshot.Node}, Window: window})
	if err != nil {
		return report.Unknown, err
	}
	past, err := report.PastOf(snapshot, gathered)
	if err != nil {
		return report.Unknown, err
	}
	if !flags.asJSON {
		return printed(past.Health(), layout.Past(os.Stdout, past))
	}
	return printed(past.Health(), writeJSON(os.Stdout, struct {
		status.Snapshot
		fleet.Window
		Episodes []fleet.Episode `json:"episodes"`
	}{snapshot, gathered.Window, past.Episodes}))
}

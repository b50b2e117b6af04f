package main

import (
	"context"
	"net/netip"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func addFilterFlags(cmd *kingpin.CmdClause) *api.Filter {
	filter := &api.Filter{}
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
	return func(ctx context.Context) (api.Verdict, error) {
		query, err := flags.query(time.Now())
		if err != nil {
			return api.Unknown, err
		}
		snapshot, err := chosenLinks(ctx, flags.url, query.Nodes, *filter)
		if err != nil {
			return api.Unknown, err
		}
		layout := view.Layout{Screen: view.ScreenOf(os.Stdout), Fold: !*all, OnlyAbnormal: *abnormal}
		if !query.Window.IsZero() {
			return showPast(ctx, flags, layout, snapshot, query.Window)
		}
		verdict := api.Health(snapshot)
		if !flags.asJSON {
			return printed(verdict, layout.Status(os.Stdout, snapshot))
		}
		if *abnormal {
			snapshot.Links = api.Abnormal(snapshot.Links)
		}
		return printed(verdict, writeJSON(os.Stdout, snapshot))
	}
}

// chosenLinks asks the fleet only for addresses that the node itself does not know.
func chosenLinks(ctx context.Context, url string, nodes []string, filter api.Filter) (api.Status, error) {
	snapshot, err := api.Fetch(ctx, url)
	if err != nil {
		return snapshot, err
	}
	var known, foreign []string
	for _, node := range nodes {
		if _, err := netip.ParseAddr(node); err == nil && len(api.Only(snapshot, []string{node}).Peers) == 0 {
			foreign = append(foreign, node)
		} else {
			known = append(known, node)
		}
	}
	if len(foreign) > 0 {
		owners, err := api.FetchMatrix(ctx, url, api.Query{Nodes: foreign})
		if err != nil {
			return snapshot, err
		}
		known = append(known, owners.Focus...)
	}
	return filter.Apply(api.Only(snapshot, known))
}

func showPast(ctx context.Context, flags *queryFlags, layout view.Layout, snapshot api.Status, window api.Window) (api.Verdict, error) {
	gathered, err := api.FetchMatrix(ctx, flags.url, api.Query{Nodes: []string{snapshot.Node}, Window: window})
	if err != nil {
		return api.Unknown, err
	}
	past, err := view.PastOf(snapshot, gathered)
	if err != nil {
		return api.Unknown, err
	}
	if !flags.asJSON {
		return printed(past.Health(), layout.Past(os.Stdout, past))
	}
	return printed(past.Health(), writeJSON(os.Stdout, struct {
		api.Status
		api.Window
		Episodes []api.Episode `json:"episodes"`
	}{snapshot, gathered.Window, past.Episodes}))
}

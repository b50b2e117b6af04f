package main

import (
	"context"
	"fmt"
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
	cmd := app.Command("status", "Show a node's links, worst first, or with --since what happened to them.")
	flags := addQueryFlags(cmd)
	filter := addFilterFlags(cmd)
	abnormal := cmd.Flag("abnormal", "Only the links that are not up, or have failed or stalled.").Bool()
	all := cmd.Flag("all", "Give each link a line, however many there are.").Bool()
	return func(ctx context.Context) (api.Verdict, error) {
		query, err := flags.query(time.Now())
		if err != nil {
			return api.Unknown, err
		}
		status, err := api.Fetch(ctx, flags.url)
		if err != nil {
			return api.Unknown, err
		}
		if query.Nodes, err = namesOf(ctx, flags.url, status, query.Nodes); err != nil {
			return api.Unknown, err
		}
		layout := view.Layout{Screen: view.ScreenOf(os.Stdout), Fold: !*all, OnlyAbnormal: *abnormal}
		if !query.Window.IsZero() {
			return showPast(ctx, flags, layout, status, query, *filter)
		}
		if status, err = filter.Apply(api.Only(status, query.Nodes)); err != nil {
			return api.Unknown, err
		}
		verdict := api.Health(status)
		if !flags.asJSON {
			return printed(verdict, layout.Status(os.Stdout, status))
		}
		if *abnormal {
			status.Links = api.Abnormal(status.Links)
		}
		return printed(verdict, printJSON(status))
	}
}

// namesOf replaces the addresses that the node does not know by the names of their owners, which it asks the fleet for.
func namesOf(ctx context.Context, url string, status api.Status, nodes []string) ([]string, error) {
	var known, foreign []string
	for _, node := range nodes {
		if !api.IsHostName(node) && len(api.Only(status, []string{node}).Peers) == 0 {
			foreign = append(foreign, node)
		} else {
			known = append(known, node)
		}
	}
	if len(foreign) > 0 {
		owners, err := api.FetchMatrix(ctx, url, api.Query{Nodes: foreign})
		if err == nil && len(owners.Unplaced) > 0 {
			err = api.UnknownNodes(owners.Unplaced)
		}
		if err != nil {
			return nil, err
		}
		for _, p := range owners.Placed {
			if p.Unprobed {
				return nil, fmt.Errorf("%s (%s) is not probed; ask about its node by name", p.Given, p.Place())
			}
		}
		known = append(known, owners.Focus...)
	}
	return known, nil
}

func showPast(
	ctx context.Context, flags *queryFlags, layout view.Layout, status api.Status, query api.Query, filter api.Filter,
) (api.Verdict, error) {
	gathered, err := api.FetchMatrix(ctx, flags.url, api.Query{Nodes: []string{status.Node}, Window: query.Window})
	if err != nil {
		return api.Unknown, err
	}
	past, err := view.PastOf(status, query.Nodes, filter, gathered)
	if err != nil {
		return api.Unknown, err
	}
	if !flags.asJSON {
		return printed(past.Health(), layout.Past(os.Stdout, past))
	}
	status, _ = filter.Apply(api.Only(status, query.Nodes)) // the filter may name what has since been renamed
	return printed(past.Health(), printJSON(struct {
		api.Status
		api.Window
		Episodes []api.Episode `json:"episodes"`
		Gaps     []api.Window  `json:"gaps,omitempty"`
	}{status, gathered.Window, past.Episodes, past.Gaps}))
}

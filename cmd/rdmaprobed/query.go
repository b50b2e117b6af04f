package main

import (
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// queryFlags are those of the commands that ask a daemon.
type queryFlags struct {
	url, nodes, since, until string
	asJSON                   bool
}

func addQueryFlags(cmd *kingpin.CmdClause) *queryFlags {
	f := &queryFlags{}
	cmd.Flag("url", "The daemon to ask.").Default(defaultURL).StringVar(&f.url)
	cmd.Flag("nodes", "Only these nodes: a host list, or the addresses or GIDs of their rails.").StringVar(&f.nodes)
	cmd.Flag("since", "Look at the past, from a time (03:10, 2026-01-02T03:10:00) or a duration ago (15m).").
		StringVar(&f.since)
	cmd.Flag("until", "The end of that past, written likewise. The default is now.").StringVar(&f.until)
	cmd.Flag("json", "Print JSON.").BoolVar(&f.asJSON)
	return f
}

// query parses the flags. Relative times count back from now.
func (f *queryFlags) query(now time.Time) (api.Query, error) {
	query, err := api.ParseQueryAt(f.nodes, f.since, f.until, now)
	if err != nil {
		return query, fmt.Errorf("--%w", err)
	}
	return query, nil
}

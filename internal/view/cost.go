package view

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const warningsShown = 20

// WriteSummary writes what check-config says of a config: its fleet and rails, what it costs a node,
// and the warnings, which it counts. An empty node stands for the config's own, or else the busiest peer.
func WriteSummary(w io.Writer, cfg *config.Config, node string, assumed plan.Assumption) (warnings int, err error) {
	node = cmp.Or(node, cfg.Node)
	role := ""
	if node == "" {
		node = plan.Busiest(cfg)
		role = ", the busiest peer (--node)"
	}
	rails := assumed.RailsOf(cfg, node)
	cost := plan.Of(cfg, node, rails)
	if cost.Probers == 0 {
		role = ", which is not among the peers"
	}

	classes := plan.Classes(cfg)
	lines := append(fleetLines(cfg), classLines(cfg, classes)...)
	lines = append(lines, "Calculated cost for "+format.Clean(node)+role+":")
	lines = append(lines, costLines(cost)...)
	lines = append(lines, traceLine(cfg, cost)...)
	if assumptions := assumptionsUsed(cfg, assumed, rails); len(assumptions) > 0 {
		lines = append(lines, "Assumed: "+strings.Join(assumptions, "; ")+".")
	}
	all := append(plan.Mistakes(cfg, classes), cost.Warnings...)
	for _, warning := range all[:min(len(all), warningsShown)] {
		lines = append(lines, "warning: "+format.Clean(warning))
	}
	if more := len(all) - warningsShown; more > 0 {
		lines = append(lines, "And "+format.Plural(more, "more warning")+".")
	}
	return len(all), WriteParagraphs(w, lines)
}

// fleetLines count the groups, which shows a group_label that matches nothing.
func fleetLines(cfg *config.Config) []string {
	sizes := map[string]int{}
	for _, peer := range cfg.Peers {
		sizes[peer.Group]++
	}
	ungrouped := sizes[""]
	delete(sizes, "")
	lines := []string{
		fmt.Sprintf("Nodes: %d. Groups: %d. Nodes without a group: %d.", len(cfg.Peers), len(sizes), ungrouped),
	}
	if leaves, adapters, hops := cfg.Topology.Counts(); len(cfg.Topology.Files) > 0 {
		lines = append(lines, fmt.Sprintf("Topology files: leaves: %d. InfiniBand ports: %d. Addresses of switches: %d.",
			leaves, adapters, hops))
	}
	if len(cfg.MaintenanceFiles) > 0 {
		lines = append(lines, "In maintenance: "+cmp.Or(hostlist.Fold(cfg.Maintenance), "no node"))
	}
	for _, path := range cfg.MaintenanceFiles {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			lines = append(lines, path+" does not exist, and counts as empty until it does.")
		}
	}
	return lines
}

// traceLine is left out for a fleet that is traced within minutes, and far below any switch's limit.
func traceLine(cfg *config.Config, cost plan.Cost) []string {
	if cfg.Topology.Trace == config.Off || len(cfg.Peers) <= plan.FewTracers {
		return nil
	}
	paths := 1
	for _, p := range cfg.Probes {
		paths = max(paths, p.Paths)
	}
	const tracesEach = 2
	all := time.Duration(tracesEach*cost.Targets*len(cost.Rails)*paths) * plan.TracePause(len(cfg.Peers), plan.TraceReplies)
	return []string{fmt.Sprintf("On a routed fabric, tracing every path takes %s. A switch gives at most %d replies a second, "+
		"or %d in an outage.", format.Age(all), plan.TraceReplies, plan.SuspectTraceReplies)}
}

// costLines give rails that cost the same one block.
func costLines(cost plan.Cost) []string {
	text := fmt.Sprintf("  peers\tprobes %d, is probed by %d\n", cost.Targets, cost.Probers)
	text += fmt.Sprintf("  locked memory\tat most %s\n", format.Size(cost.LockedBytes))
	text += fmt.Sprintf("  series\t%d, in %s scope\n", cost.Series, cost.Scope)
	for _, rails := range groupBy(cost.Rails, railCostRows) {
		title := rails[0].Rail.Name
		for _, rail := range rails[1:] {
			title += ", " + rail.Rail.Name
		}
		if len(rails) > 1 {
			title = "each of " + title
		}
		text += "On " + title + ":\n" + railCostRows(rails[0])
	}
	return alignColumns(text)
}

func railCostRows(r plan.RailCost) string {
	rows := fmt.Sprintf("  queue pairs\t%d: %d to probe, %d to answer, %d while cm probes run\n",
		r.QueuePairs(), r.OwnQueuePairs, r.ServedQueuePairs, r.SetupQueuePairs)
	rows += fmt.Sprintf("  payload\t%s/s to probe, %s/s to answer, on a rail of %s\n",
		format.Size(int64(r.OwnBytesPerSecond)), format.Size(int64(r.ServedBytesPerSecond)),
		format.Rate(r.Rail.BytesPerSecond()))
	for _, pace := range r.Probes {
		rows += fmt.Sprintf("  probe %s\t%s\n", pace.Probe, describePace(pace))
	}
	return rows
}

func describePace(p plan.Pace) string {
	switch {
	case p.HeldBy == "":
		return "every " + units.FormatDuration(p.Interval)
	case p.Interval == 0:
		return "never, because of " + p.HeldBy
	case p.Interval > time.Minute:
		p.Interval = p.Interval.Round(time.Second)
	}
	return fmt.Sprintf("every %s, not %s, because of %s",
		units.FormatDuration(p.Interval), units.FormatDuration(p.Configured), p.HeldBy)
}

// assumptionsUsed lists the assumptions that the figures depend on.
func assumptionsUsed(cfg *config.Config, assumed plan.Assumption, rails []plan.Rail) []string {
	lacksRate := func(transport string) bool {
		return slices.ContainsFunc(rails, func(r plan.Rail) bool { return r.Transport == transport && r.Rate == 0 })
	}
	var used []string
	if len(cfg.Rails) == 0 {
		used = append(used, fmt.Sprintf("RDMA ports, %d on each node (--rails)", assumed.Rails))
	}
	if len(cfg.Rails) == 0 && len(cfg.Discovery.Exclude) > 0 {
		used[0] += ", besides those in discovery.exclude"
	}
	if lacksRate(probe.TransportVerbs) {
		used = append(used, format.Rate(assumed.BytesPerSecond)+" (--rate)")
	}
	if assumed.InfiniBand {
		used = append(used, "InfiniBand")
	} else if slices.ContainsFunc(rails, func(r plan.Rail) bool { return r.Transport == probe.TransportVerbs }) {
		used = append(used, "RoCE v2 (--infiniband)")
	}
	for _, transport := range []string{probe.TransportTCP, probe.TransportFabric, probe.TransportPSM2} {
		if lacksRate(transport) {
			used = append(used, "1 Gbit/s on "+transport+" rails (give them a rate)")
		}
	}
	return used
}

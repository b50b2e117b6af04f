package view

import (
	"fmt"
	"io"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Layout is how much to show, and on what.
type Layout struct {
	Screen
	// Fold lets links share lines when there are many.
	Fold bool
	// OnlyAbnormal leaves out the lines of links that have never been anything but up.
	OnlyAbnormal bool
}

// Status writes the status of one node or several: a summary, what
// stands in the way of probing, and the links, worst first.
func (l Layout) Status(w io.Writer, nodes ...api.Status) error {
	var problems []string
	for _, node := range nodes {
		for _, line := range problemsOf(node) {
			if len(nodes) > 1 {
				line = node.Node + ": " + line
			}
			problems = append(problems, line)
		}
	}
	table, notes := l.linkTable(nodes)
	health := api.Health(nodes...)
	heading := l.Paint(verdictStyles[health], summary(nodes, health))
	return WriteParagraphs(w, []string{heading}, l.PaintAll(Warning, problems), table, l.PaintAll(Plain, notes))
}

var verdictStyles = map[api.Verdict]Style{api.Healthy: Good, api.Unhealthy: Critical, api.Unknown: Warning}

var verdictWords = map[api.Verdict]string{
	api.Healthy: "healthy", api.Unhealthy: "NOT HEALTHY", api.Unknown: "nothing measured",
}

func summary(nodes []api.Status, health api.Verdict) string {
	var latest time.Time
	links := 0
	byState := map[probe.State]int{}
	for _, node := range nodes {
		if node.Time.After(latest) {
			latest = node.Time
		}
		links += len(node.Links)
		for _, link := range node.Links {
			byState[link.State]++
		}
	}

	subject := fmt.Sprintf("%d nodes", len(nodes))
	if len(nodes) == 1 {
		subject = nodes[0].Node
	}
	if !latest.IsZero() {
		subject += latest.Format(" at 2006-01-02 15:04:05 MST")
	}
	verdict := verdictWords[health]
	if health == api.Unknown && byState[probe.Up] > 0 {
		verdict = "partly measured"
	}
	if links == 0 {
		return fmt.Sprintf("%s: %s, no links", subject, verdict)
	}
	line := fmt.Sprintf("%s: %s, %d of %d links up", subject, verdict, byState[probe.Up], links)
	for _, state := range []probe.State{probe.Down, probe.Skipped, probe.Pending} {
		if byState[state] > 0 {
			line += fmt.Sprintf(", %d %s", byState[state], state)
		}
	}
	return line
}

// problemsOf lists what is wrong other than links. It is often why links are down.
func problemsOf(node api.Status) []string {
	var lines []string
	add := func(what, detail string) {
		if detail != "" {
			what += ": " + detail
		}
		lines = append(lines, what)
	}
	for _, problem := range node.Problems {
		add("problem", problem)
	}
	if h := node.History; h != nil && h.Problem != "" {
		add("history", h.Problem)
	}
	if h := node.History; h != nil && h.Unreadable > 0 {
		add("history", fmt.Sprintf("%s in %s cannot be read by this release, which removes no such file",
			format.Plural(h.Unreadable, "file"), h.Directory))
	}
	for _, rail := range node.Rails {
		if !rail.Up {
			add("rail "+rail.Name+" is down", rail.Detail)
		}
		if rail.NoPartner {
			add("rail "+rail.Name+" has no partner", "no peer has a port on its network, so it is not probed")
		}
	}
	stopped := node.StoppedPeers()
	for _, peer := range node.Peers {
		switch {
		case !peer.ControlUp && stopped[peer.Name]:
			add("peer "+peer.Name+" was stopped", peer.Detail)
		case !peer.ControlUp:
			add("peer "+peer.Name+" has no control connection", peer.Detail)
		case peer.Detail != "":
			add("peer "+peer.Name, peer.Detail)
		}
	}
	return lines
}

package view

import (
	"fmt"
	"io"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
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

// Status writes every link of one node or several, without colour.
func Status(w io.Writer, snapshots ...api.Status) error { return Layout{}.Status(w, snapshots...) }

// Status writes what on-call needs of one node or several: a summary, what
// stands in the way of probing, and the links, worst first.
func (l Layout) Status(w io.Writer, snapshots ...api.Status) error {
	var obstacles []string
	for _, snapshot := range snapshots {
		for _, line := range obstaclesOf(snapshot) {
			if len(snapshots) > 1 {
				line = snapshot.Node + ": " + line
			}
			obstacles = append(obstacles, line)
		}
	}
	table, notes := l.linkTable(snapshots)
	heading := l.Paint(verdictInks[api.Health(snapshots...)], summary(snapshots))
	return WriteParagraphs(w, []string{heading}, l.PaintAll(Warning, obstacles), table, l.PaintAll(Plain, notes))
}

var verdictInks = map[api.Verdict]Ink{api.Healthy: Good, api.Unhealthy: Grave, api.Unknown: Warning}

var verdictWords = map[api.Verdict]string{api.Healthy: "healthy", api.Unhealthy: "NOT HEALTHY", api.Unknown: "nothing measured"}

func summary(snapshots []api.Status) string {
	var latest time.Time
	links, byState := 0, make(map[probe.State]int)
	for _, snapshot := range snapshots {
		if snapshot.Time.After(latest) {
			latest = snapshot.Time
		}
		links += len(snapshot.Links)
		for _, link := range snapshot.Links {
			byState[link.State]++
		}
	}

	subject := fmt.Sprintf("%d nodes", len(snapshots))
	if len(snapshots) == 1 {
		subject = snapshots[0].Node
	}
	if !latest.IsZero() {
		subject += latest.Format(" at 2006-01-02 15:04:05 MST")
	}
	verdict := verdictWords[api.Health(snapshots...)]
	if api.Health(snapshots...) == api.Unknown && byState[probe.Up] > 0 {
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

// obstaclesOf lists what is wrong other than links: often the cause of theirs.
func obstaclesOf(snapshot api.Status) []string {
	var lines []string
	add := func(what, detail string) {
		if detail != "" {
			what += ": " + detail
		}
		lines = append(lines, what)
	}
	for _, problem := range snapshot.Problems {
		add("problem", problem)
	}
	for _, rail := range snapshot.Rails {
		if !rail.Up {
			add("rail "+rail.Name+" is down", rail.Detail)
		}
	}
	stopped := snapshot.StoppedPeers()
	for _, peer := range snapshot.Peers {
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

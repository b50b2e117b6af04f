package triage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// These are seconds.
const (
	// restartGrace is how long a daemon that said goodbye is taken to be restarting.
	restartGrace = 30
	// longestBoot is how long after its peers a node may start for the first time.
	longestBoot = 10 * 60
	// noticeControl is how long peers may take to miss a node on control.
	noticeControl = 15
	// lasting is how long a late host, or a refused connection, takes to be a finding.
	lasting = 5
)

// absence is a time in which some probers of a node had no control connection to it, for one reason.
type absence struct {
	span
	node   int32
	reason probe.Reason
	missed []*episode
	// gone is set if most probers agree, and the node's daemon is not known to have run.
	gone bool
}

// findAbsences also notes when daemons were away, and when nodes were dark.
func (j *judge) findAbsences() (absences []absence) {
	for i := range int32(len(j.nodes)) {
		n := &j.nodes[i]
		slices.SortStableFunc(n.missed, func(a, b *episode) int { return cmp.Compare(a.began, b.began) })
		byReason := map[probe.Reason][]*episode{}
		var reasons []probe.Reason
		for _, e := range n.missed {
			if j.isLateStart(e, n) {
				continue
			}
			if byReason[e.Reason] == nil {
				reasons = append(reasons, e.Reason)
			}
			byReason[e.Reason] = append(byReason[e.Reason], e)
		}
		first := len(absences)
		for _, reason := range reasons {
			for at, missed := range coinciding(byReason[reason], func(e *episode) span { return e.span }) {
				absences = append(absences, j.newAbsence(i, at, missed))
			}
		}
		// The asker's own attempt counts where its probers have yet to notice.
		noticed := slices.ContainsFunc(absences[first:], func(a absence) bool { return a.gone && a.isOpen() })
		switch {
		case n.Silence == nil || noticed || n.Silence.Blocked:
		case n.Silence.Reason == probe.PeerDown && n.calling:
		case n.Silence.Reason == probe.PeerDown:
			absences = append(absences, absence{span: span{0, open}, node: i, reason: probe.PeerDown, gone: true})
		case n.Silence.Reason == probe.NoControl && !n.Silence.Accepted:
			j.dark[i] = append(j.dark[i], span{-noticeControl, open})
		}
	}
	for _, a := range absences {
		switch silence := j.nodes[a.node].Silence; {
		case !a.gone:
		case a.reason == probe.PeerDown, a.reason == probe.PeerStopped:
			j.away[a.node] = append(j.away[a.node], a.span)
		case a.reason == probe.NoControl && (silence == nil || !silence.Accepted):
			j.dark[a.node] = append(j.dark[a.node], span{a.began - noticeControl, a.ended})
		}
	}
	return absences
}

// isLateStart reports whether a node was missed only because the daemons of a fleet do not all start at once.
func (j *judge) isLateStart(missed *episode, n *node) bool {
	longest := float64(longestBoot)
	if len(n.watched) > 0 && n.watched[0].began < missed.began {
		longest = restartGrace
	}
	return !missed.isOpen() && missed.length() < longest && j.beganWithRecord(missed)
}

func (j *judge) newAbsence(node int32, at float64, missed []*episode) absence {
	a := absence{span: missed[0].span, node: node, reason: missed[0].Reason, missed: missed}
	for _, e := range missed {
		a.span = a.joined(e.span)
	}
	probers := 0
	for _, prober := range j.nodes[node].probers {
		if j.nodes[prober].isComplete() && j.ranAt(prober, at) {
			probers++
		}
	}
	if !j.ranAt(node, at) {
		a.ended = min(a.ended, j.startAfter(node, at)+settle)
	}
	a.gone = 2*len(missed) >= probers && !j.ranAt(node, at)
	return a
}

// judgeAbsences adds what the findings on the fabric leave unsaid about nodes that were missed.
func (j *judge) judgeAbsences(absences []absence) {
	cutOff := j.isCutOff()
	for _, a := range absences {
		n, peers := &j.nodes[a.node], format.Plural(len(a.missed), "peer")
		silent := a.isOpen() && n.Silence != nil && n.Silence.Reason == probe.NoControl
		unheard := peers + " cannot reach it on the management network"
		const noWitness = "its links say nothing about the fabric meanwhile"
		switch {
		case a.reason == probe.PeerStopped && (!a.gone || a.length() < restartGrace):
		case a.reason == probe.PeerStopped && silent:
			f := j.addNodeDown(a,
				"its daemon said goodbye, and now nothing answers for its host: it was shut down, or is rebooting")
			f.Cause = api.Shutdown
		case a.reason == probe.PeerStopped:
			j.addDaemonDown(a, "it said goodbye to "+peers+", and did not come back", noWitness)
		case a.reason == probe.PeerDown && a.gone:
			went := "it is missed by " + peers + ", and said no goodbye"
			if len(a.missed) == 0 {
				went = "its peers have yet to miss it"
			}
			j.addDaemonDown(a, went, "its host is up, and refuses connections to the control port", noWitness)
		case a.reason != probe.NoControl || !a.gone:
			j.judgeRefusal(a)
		case cutOff, a.length() < settle, j.isWhollyDown(a), n.isStarved(a.span):
		case silent && n.Silence.Accepted:
			f := j.addDaemonDown(a, "its host accepts connections, and the daemon answers none of "+peers, noWitness)
			f.does = "is paused or hung"
		case j.keptAnswering(a):
			j.addDaemonDown(a, unheard, "its NIC went on answering their probes, so the host had power",
				"the evidence cannot tell a frozen daemon from a fault of the management network")
		default:
			j.addNodeDown(a, unheard,
				"they have no working link to it, "+
					"so the evidence cannot tell a dead node from a wrong address or a firewall")
		}
	}
}

// judgeRefusal is for probers that cannot use a daemon which runs, or which others reach.
func (j *judge) judgeRefusal(a absence) {
	n := &j.nodes[a.node]
	paused := func(e *episode) bool { return e.Level >= settle && e.overlaps(a.widened(noticeControl)) }
	least := float64(2 * lasting)
	if a.reason == probe.Rejected { // the list is wrong, which no wait mends
		least = 0
	}
	unanswered := a.reason == probe.NoControl || a.reason == probe.PeerDown
	if a.length() < least || unanswered && !j.ranAt(a.node, a.began) ||
		slices.ContainsFunc(n.own[api.Paused], paused) || n.isStarved(a.span) {
		return
	}
	first := j.nodes[a.missed[0].node].Name
	f := j.addHostFinding(ScopeDaemon, a.node, Config, a.span,
		fmt.Sprintf("%s gets no control connection to it (%s): %s",
			first, a.reason, cmp.Or(a.missed[0].Detail, "no detail")),
		"so "+format.Plural(len(a.missed), "peer")+" cannot make new links to it")
	f.does, f.did = "cannot be used by its peers", "could not be used by its peers"
	if len(a.missed) == 1 {
		f.does, f.did = "cannot be used by "+first, "could not be used by "+first
	}
	f.Next = onNode(first, "rdmaprobed", "doctor")
}

func (n *node) isStarved(during span) bool {
	return anyOverlaps(n.own[api.Starved], during.widened(aftermath))
}

// isWhollyDown reports whether a finding on the fabric already covers all of an absent node.
func (j *judge) isWhollyDown(a absence) bool {
	during := func(e *explanation) bool { return e.symptom == Down && e.overlaps(a.widened(noticeControl)) }
	return slices.ContainsFunc(j.blamed[part{level: nodeLevel, a: a.node}], during) ||
		slices.ContainsFunc(j.blamed[part{level: groupLevel, a: j.nodes[a.node].group}], during) ||
		slices.ContainsFunc(j.blamed[part{level: fabricLevel}], during)
}

// keptAnswering reports whether some latency link to an absent node had not failed when it was missed.
func (j *judge) keptAnswering(a absence) bool {
	at := span{a.began, min(a.began+noticeControl, a.ended)}
	for _, missed := range a.missed {
		prober, links := &j.nodes[missed.node], 0
		for _, from := range prober.ports {
			for i, b := range j.ports[from].bundles {
				j.eachLink(from, i, func(r route) {
					if b.Kind == probe.Latency && j.ports[r.to].node == a.node {
						links++
					}
				})
			}
		}
		for i := range prober.episodes {
			e := &prober.episodes[i]
			if e.bundle.Kind == probe.Latency && j.ports[e.route.to].node == a.node && e.shows != "" && e.overlaps(at) {
				links--
			}
		}
		if links > 0 {
			return true
		}
	}
	return false
}

// isCutOff reports whether so many nodes are silent that the asker may be at fault.
func (j *judge) isCutOff() bool {
	silent, answered := 0, 0
	for _, n := range j.nodes {
		if n.Silence != nil && n.Silence.Reason == probe.NoControl {
			silent++
		} else if n.Report != nil {
			answered++
		}
	}
	if silent < 2 || answered > 1 {
		return false
	}
	j.blind = append(j.blind,
		fmt.Sprintf("no other node answers: %s may be cut off from the management network, so ask another", j.From))
	return true
}

// judgeHosts adds what daemons say of their own hosts.
func (j *judge) judgeHosts() {
	for i := range int32(len(j.nodes)) {
		n := &j.nodes[i]
		for _, e := range n.own[api.Late] {
			if e.length() >= lasting {
				f := j.addHostFinding(ScopeHost, i, CPU, e.span,
					"its daemon's timers fire up to "+seconds(float64(e.Level))+" late",
					"slow links to and from it are put down to that, and not to the fabric")
				f.does, f.did, f.Next = "is short of CPU", "was short of CPU", onNode(n.Name, "top", "-b", "-n", "1")
			}
		}
		for _, e := range n.own[api.Paused] {
			if e.Level >= settle {
				f := j.addHostFinding(ScopeDaemon, i, Down, e.span,
					"it did not run for "+seconds(float64(e.Level))+": the daemon or its host was paused",
					"what it saw meanwhile says nothing about the fabric")
				f.does, f.did = "is paused", "was paused"
			}
		}
		for _, e := range n.own[api.Starved] {
			f := j.addHostFinding(ScopeDaemon, i, Config, shortage(e), "it says: "+e.Detail,
				"its links fail for that, and say nothing about the fabric",
				"raise the limit, as with LimitNOFILE in its unit")
			f.does, f.did = "is out of descriptors or memory", "was out of descriptors or memory"
			f.Next = onNode(n.Name, "systemctl", "show", "rdmaprobed", "-p", "LimitNOFILE,MemoryMax")
		}
	}
}

func (j *judge) addHostFinding(scope Scope, node int32, symptom Symptom, during span, evidence ...string) *finding {
	name := j.nodes[node].Name
	f := &finding{span: during, does: wordings[Down].does, did: wordings[Down].did, Finding: Finding{
		Place: Place{Scope: scope, Node: name}, Symptom: symptom, Evidence: evidence,
		Next: onNode(name, "journalctl", "-u", "rdmaprobed", "-n", "50"),
	}}
	j.findings = append(j.findings, f)
	return f
}

func (j *judge) addDaemonDown(a absence, evidence ...string) *finding {
	f := j.addHostFinding(ScopeDaemon, a.node, Down, a.span, evidence...)
	f.unfinished = endUnfinished(a.missed)
	return f
}

func (j *judge) addNodeDown(a absence, evidence ...string) *finding {
	f := j.addHostFinding(ScopeNode, a.node, Down, a.span, evidence...)
	f.Next, f.unfinished = command("ping", "-c", "3", f.Node), endUnfinished(a.missed)
	return f
}

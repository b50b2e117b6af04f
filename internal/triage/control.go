package triage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// judgeControl finds the daemons that run and are shut out: by their own firewall, or by their peers.
// It takes the episodes that it explains from the nodes' missed ones.
func (j *judge) judgeControl() {
	refusals := make([][]*episode, len(j.nodes)) // by the node that was refused
	for i := range j.nodes {
		for _, e := range j.nodes[i].missed {
			if e.Reason == probe.NotListed {
				refusals[e.node] = append(refusals[e.node], e)
			}
		}
		for _, name := range cmp.Or(j.nodes[i].Report, &api.Report{}).Callers {
			if caller, known := j.nodeIndex[name]; known {
				j.nodes[caller].calling = true
			}
		}
	}
	for i := range int32(len(j.nodes)) {
		j.judgeBlocked(i)
		slices.SortStableFunc(refusals[i], func(a, b *episode) int { return cmp.Compare(a.began, b.began) })
		for _, together := range coinciding(refusals[i], func(e *episode) span { return e.span }) {
			j.judgeRefused(i, together)
		}
	}
}

func (j *judge) judgeBlocked(node int32) {
	n := &j.nodes[node]
	proven := n.Silence != nil && n.Silence.Blocked
	if !proven && !n.calling || n.Silence != nil && n.Silence.Accepted || n.isStarved(span{0, open}) {
		return
	}
	isUnanswered := func(e *episode) bool {
		return e.isOpen() && (e.Reason == probe.PeerDown || e.Reason == probe.NoControl)
	}
	during, probers := span{0, open}, 0
	var evidence []string
	for _, e := range n.missed {
		if isUnanswered(e) {
			during, probers = during.joined(e.span), probers+1
			evidence = []string{j.nodes[e.node].Name + " says: " + e.Detail}
		}
	}
	n.missed = slices.DeleteFunc(n.missed, isUnanswered)
	if proven {
		evidence = []string{j.From + " says: " + n.Silence.Detail}
	} else if during.length() < lasting { // its callers may not yet have noticed that it has gone
		return
	}
	if probers > 0 {
		evidence = append(evidence, "so "+format.Plural(probers, "peer")+" cannot make new links to it")
	}
	evidence = append(evidence, "its daemon runs, since it keeps its own connections; "+api.ControlBlocked.Remedy())
	f := j.addHostFinding(ScopeDaemon, node, Config, during, evidence...)
	port := "its control port"
	if n.Port != 0 {
		port = fmt.Sprint("its port ", n.Port)
	}
	f.does, f.did = "reaches us, and we cannot reach "+port, "reached us, and we could not reach "+port
	if n.Report != nil {
		f.does = "reaches its peers, and " + format.Plural(probers, "peer") + " cannot reach " + port
	}
	f.subject, f.Cause, f.Next = n.Name, api.ControlBlocked, onNode(n.Name, "nft", "list", "ruleset")
}

// judgeRefused is for a node that several of its peers, and most, refused at one time.
func (j *judge) judgeRefused(node int32, refusals []*episode) {
	n := &j.nodes[node]
	if len(refusals) < 2 || 2*len(refusals) <= len(n.peers) {
		return
	}
	during := refusals[0].span
	for _, e := range refusals {
		during = during.joined(e.span)
		peer := &j.nodes[j.nodeIndex[e.Peer]]
		peer.missed = slices.DeleteFunc(peer.missed, func(missed *episode) bool { return missed == e })
	}
	peers := format.Plural(len(refusals), "peer")
	if during.length() < 2*lasting { // a new list may be on its way to them
		if focus := j.focus(); j.isAsked(during) && (focus == nil && !n.Maintenance || focus[n.Name]) {
			j.inDoubt = true
			j.blind = append(j.blind, n.Name+": "+peers+" have just refused it")
		}
		return
	}
	f := j.addHostFinding(ScopeDaemon, node, Config, during,
		refusals[0].Peer+" refuses it: "+cmp.Or(refusals[0].Detail, "no detail"),
		"so it has no links to "+peers+"; "+api.ControlRefused.Remedy())
	f.does, f.did = "is refused by its peers", "was refused by its peers"
	f.Cause, f.Next = api.ControlRefused, onNode(n.Name, "rdmaprobed", "doctor")
}

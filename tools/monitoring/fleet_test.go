package main

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A fleet is a model of what daemons export, for promtool to run the rules on.
type fleet struct {
	// groups has a letter for each node, or "-" for one with no group.
	groups string
	// rails and paths are 1 if left out.
	rails, paths int
	// fanout, if not 0, is how many of the following nodes each probes.
	fanout    int
	railScope bool
	// kinds are probed besides latency.
	kinds []string
}

const scrapeInterval = 15 * time.Second

// A link is one probe. Nodes are numbered from 1, rails and paths from 0.
type link struct {
	src, dst, rail, path int
	probe, kind          string
	across               bool
}

func (l link) touches(nodes ...int) bool {
	return slices.Contains(nodes, l.src) || slices.Contains(nodes, l.dst)
}

// linkState is a link as one scrape finds it.
type linkState struct {
	skipped bool
	// held is a run that waits for a busy port, and leaves the last figures standing.
	held bool
	// failure is the reason, or empty.
	failure              string
	stallShare, slowness float64
}

// nodeState is a node as one scrape finds it.
type nodeState struct {
	unscraped, unreached, listed, badConfig, railDown bool
	lateness                                          float64
}

// A fault changes links and nodes, given how long it has lasted. Either may be nil.
type fault struct {
	link func(l link, age time.Duration, s *linkState)
	node func(n int, age time.Duration, s *nodeState)
}

func (f fleet) group(node int) string { return strings.Trim(f.groups[node-1:node], "-") }

func (f fleet) peers(node int) (peers []int) {
	count := len(f.groups) - 1
	if f.fanout > 0 {
		count = f.fanout
	}
	for i := range count {
		peers = append(peers, (node+i)%len(f.groups)+1)
	}
	return peers
}

func (f fleet) links(src int) (all []link) {
	for _, dst := range f.peers(src) {
		for rail := range max(1, f.rails) {
			l := link{src: src, dst: dst, rail: rail, kind: "latency", across: f.group(src) != f.group(dst)}
			for l.path = range max(1, f.paths) {
				for _, l.probe = range []string{"tiny", "page"} {
					all = append(all, l)
				}
			}
			for _, kind := range f.kinds {
				l.path, l.kind, l.probe = 0, kind, "my-"+kind
				all = append(all, l)
			}
		}
	}
	return all
}

// A recording is each series' value at each scrape, in promtool's notation.
type recording struct {
	fleet
	values map[string][]string
	// counters belong to the running daemon of each node.
	counters map[int]map[string]float64
	scrape   int
	dice     *rand.Rand
}

// record scrapes the fleet for a time, during which faults begin at onset.
func (f fleet) record(length, onset time.Duration, faults []fault) map[string][]string {
	r := recording{fleet: f, values: map[string][]string{}, counters: map[int]map[string]float64{},
		dice: rand.New(rand.NewPCG(1, 2))}
	for ; time.Duration(r.scrape)*scrapeInterval <= length; r.scrape++ {
		for node := 1; node <= len(f.groups); node++ {
			// Nodes are not scraped at one instant, so each sees a fault begin and end at another.
			age := time.Duration(r.scrape-node%3)*scrapeInterval - onset
			r.scrapeNode(node, moment{faults, age})
		}
		r.markMissing()
	}
	return r.values
}

type moment struct {
	faults []fault
	age    time.Duration
}

func (m moment) node(n int) nodeState {
	s := nodeState{lateness: 1}
	for _, f := range m.faults {
		if f.node != nil {
			f.node(n, m.age, &s)
		}
	}
	return s
}

func (m moment) link(l link) linkState {
	s := linkState{slowness: 1}
	for _, f := range m.faults {
		if f.link != nil {
			f.link(l, m.age, &s)
		}
	}
	return s
}

func (r *recording) set(series string, value float64) {
	values := r.values[series]
	for len(values) < r.scrape {
		values = append(values, "_")
	}
	r.values[series] = append(values[:r.scrape], strconv.FormatFloat(value, 'f', -1, 32))
}

func (r *recording) add(node int, series string, amount float64) {
	r.counters[node][series] += amount
	r.set(series, r.counters[node][series])
}

func (r *recording) markMissing() {
	for series, values := range r.values {
		if len(values) > r.scrape {
			continue
		}
		mark := "stale"
		if last := values[len(values)-1]; last == "stale" || last == "_" {
			mark = "_"
		}
		r.values[series] = append(values, mark)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (r *recording) scrapeNode(n int, now moment) {
	state, target := now.node(n), sprintf(`job="rdmaprobed",instance="node%d:14791"`, n)
	r.set("up{"+target+"}", truth(!state.unscraped))
	if r.counters[n] == nil || state.unscraped {
		r.counters[n] = map[string]float64{}
	}
	if state.unscraped {
		return
	}
	r.set("rdmaprobe_config_last_reload_successful{"+target+"}", truth(!state.badConfig))
	src := sprintf(`%s,src="node%d"`, target, n)
	r.set(sprintf(`rdmaprobe_maintenance{%s,node="node%d"}`, src, n), truth(state.listed))
	for _, peer := range r.peers(n) {
		r.set(sprintf(`rdmaprobe_maintenance{%s,node="node%d"}`, src, peer), truth(now.node(peer).listed))
		r.set(sprintf(`rdmaprobe_control_up{%s,dst="node%d"}`, src, peer), truth(!now.node(peer).unreached))
	}
	railOf := func(rail int) string { return sprintf(`%s,src_group=%q,src_rail="rail%d"`, src, r.group(n), rail) }
	for rail := range max(1, r.rails) {
		labels := railOf(rail)
		r.set("rdmaprobe_rail_up{"+labels+"}", truth(rail > 0 || !state.railDown))
		r.set("rdmaprobe_probe_info{"+labels+`,kind="latency"}`, 1)
		r.add(n, "rdmaprobe_host_delay_seconds_count{"+labels+"}", 60)
		r.add(n, "rdmaprobe_host_delay_seconds_sum{"+labels+"}", 60*200e-6*state.lateness)
	}
	for _, l := range r.links(n) {
		r.scrapeLink(l, railOf(l.rail), now.link(l))
	}
}

func (r *recording) scrapeLink(l link, rail string, state linkState) {
	probe := sprintf(`probe=%q,kind=%q`, l.probe, l.kind)
	scoped := sprintf(`%s,dst="node%d",dst_group=%q,dst_rail="rail%d",%s`, rail, l.dst, r.group(l.dst), l.rail, probe)
	labels := sprintf(`{%s,path="%d"}`, scoped, l.path)
	if r.railScope {
		scoped = rail + "," + probe
	}
	attempts := map[string]float64{"latency": 50, "bandwidth": 1, "cm": 1}[l.kind] * truth(!state.skipped &&
		!state.held)
	failed := state.failure != ""
	r.add(l.src, "rdmaprobe_attempts_total"+labels, attempts)
	r.add(l.src, "rdmaprobe_failures_total"+labels, attempts*truth(failed))
	r.add(l.src, "rdmaprobe_stalls_total"+labels, attempts*state.stallShare)
	if state.skipped {
		return
	}
	r.set("rdmaprobe_up"+labels, truth(!failed))
	if failed {
		r.add(l.src, sprintf("rdmaprobe_failure_reasons_total{%s,reason=%q}", scoped, state.failure), attempts)
		return
	}
	drift := 1.0
	if !state.held {
		drift = 0.6 + 0.9*r.dice.Float64()
	}
	switch l.kind {
	case "latency":
		r.set("rdmaprobe_recent_latency_seconds"+labels, 3e-6*(1+truth(l.across))*drift*state.slowness)
	case "bandwidth":
		r.set("rdmaprobe_last_bandwidth_bytes_per_second"+labels, 1e10*(3+drift)/state.slowness)
	case "cm":
		for _, bound := range []string{"0.001", "0.0025", "0.025", "0.05", "+Inf"} {
			seconds, _ := strconv.ParseFloat(bound, 64)
			r.add(l.src, sprintf("rdmaprobe_cm_setup_seconds_bucket{%s,le=%q}", scoped, bound),
				truth(1.5e-3*state.slowness <= seconds))
		}
	}
}

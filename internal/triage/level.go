package triage

import (
	"cmp"
	"math"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// class is like links: those of one probe on one rail, at one distance, with one speed at the slower end.
type class struct {
	probe  string
	rail   int32
	across bool
	speed  float64
}

// norm is what the ports of a class have in common.
type norm struct {
	// typical is their median level, and baseline their median baseline.
	typical, baseline float64
	// tolerance is the factor by which a healthy port may be worse.
	tolerance float64
}

// levelOf is the median of a bundle's best recent readings, inside its group or across, or 0.
func levelOf(b *api.Bundle, across bool) float64 {
	if across {
		return float64(cmp.Or(b.AcrossBest, b.Across))
	}
	return float64(cmp.Or(b.InsideBest, b.Inside))
}

// baselineOf is the median of the baselines of the same links.
func baselineOf(b *api.Bundle, across bool) float64 {
	if across {
		return float64(b.Across)
	}
	return float64(b.Inside)
}

func (g *graph) classOf(r route, b *api.Bundle) class {
	c := class{probe: b.Probe, rail: g.ports[r.from].rail, across: g.crosses(r)}
	if b.Kind == probe.Bandwidth {
		c.speed = min(g.speedOf(r.from), g.speedOf(r.to))
	}
	return c
}

// bundleClass is the class of a bundle's median link.
func (g *graph) bundleClass(from int32, bundle int, across bool) class {
	p := &g.ports[from]
	c := class{probe: p.bundles[bundle].Probe, rail: p.rail, across: across}
	if p.bundles[bundle].Kind != probe.Bandwidth {
		return c
	}
	if !g.mixedSpeeds {
		c.speed = g.speedOf(from)
		return c
	}
	var room [16]float64
	speeds, own := room[:0], g.speedOf(from)
	g.eachLink(from, bundle, func(r route) {
		if g.crosses(r) == across && g.speedOf(r.to) > 0 {
			speeds = append(speeds, min(own, g.speedOf(r.to)))
		}
	})
	c.speed = cmp.Or(health.BetterMedian(probe.Bandwidth, speeds), own)
	return c
}

// eachLevel visits the medians that a port's bundles have.
func (g *graph) eachLevel(from int32, visit func(bundle int, c class, level float64)) {
	for i, b := range g.ports[from].bundles {
		for _, across := range [...]bool{false, true} {
			if level := levelOf(b, across); level > 0 {
				visit(i, g.bundleClass(from, i, across), level)
			}
		}
	}
}

func (j *judge) learnNorms() {
	type members struct {
		bundle                   *api.Bundle
		logs, baselines, spreads []float64
	}
	classes := map[class]*members{}
	for from := range int32(len(j.ports)) {
		j.eachLevel(from, func(bundle int, c class, level float64) {
			m := classes[c]
			if m == nil {
				m = &members{bundle: j.ports[from].bundles[bundle]}
				classes[c] = m
			}
			m.logs = append(m.logs, math.Log(level))
			m.baselines = append(m.baselines, baselineOf(j.ports[from].bundles[bundle], c.across))
			m.spreads = append(m.spreads, float64(j.ports[from].bundles[bundle].Spread))
		})
	}
	for c, m := range classes {
		if len(m.logs) < fewPorts {
			continue
		}
		centre := health.BetterMedian(m.bundle.Kind, m.logs)
		n := norm{typical: math.Exp(centre), tolerance: looseTolerance}
		n.baseline = health.BetterMedian(m.bundle.Kind, m.baselines)
		spread := median(m.spreads)
		if len(m.logs) >= manyPorts {
			between := spreadBetween(m.bundle.Kind, m.logs, centre)
			n.tolerance = math.Exp(j.deviationsAmong(len(m.logs)) * between)
			spread = cmp.Or(spread, max(between, 1e-4))
		}
		n.tolerance = max(n.tolerance, health.Tolerance(m.bundle.Kind, m.bundle.Software, spread, n.typical))
		j.norms[c] = n
	}
}

// spreadBetween is the standard deviation of like ports' logarithms. The one from medians is often
// too low, so it also takes that of the better half, in which no faulty port lies.
func spreadBetween(kind probe.Kind, logs []float64, centre float64) float64 {
	const farOff = 4 // deviations, from which a better port is of another kind
	fromMedians, squares, better := deviation(logs, centre), 0.0, 0.0
	for _, value := range logs {
		if value != centre && value > centre == (kind == probe.Bandwidth) {
			squares += math.Pow(min(math.Abs(value-centre), farOff*fromMedians), 2)
			better++
		}
	}
	return max(fromMedians, math.Sqrt(squares/max(better, 1)))
}

// deviationsAmong is by how many deviations a port must differ from so many like ones. Few ports
// may lie close together by chance, so the count follows Student's t where that is more.
func (j *judge) deviationsAmong(ports int) float64 {
	const efficiency = 0.37 // of a deviation that is taken from medians
	port, freedom := part{level: portLevel}, efficiency*float64(ports)
	// Like ports' levels hardly change, so they are no new test at each look.
	score := j.cost(port) + namingCost
	return math.Sqrt(max(2*j.threshold(port), freedom*math.Expm1(2*score/(freedom+1))))
}

// observeLevel holds a link against its own baseline if it has left that, and else against like links.
func (j *judge) observeLevel(e *episode) {
	b, level := e.bundle, float64(e.Level)
	like := j.norms[j.classOf(e.route, b)]
	if e.State == api.Apart {
		tolerance := like.tolerance
		if b.Kind == probe.Latency {
			tolerance = max(tolerance, distanceTolerance)
		}
		j.observeUnlike(e, like, tolerance)
		return
	}
	tolerance := health.Tolerance(b.Kind, b.Software, float64(b.Spread), float64(e.Usual))
	if b.Spread > 0 { // its daemon saw it pass the tolerance, and it has not come halfway back
		tolerance = math.Sqrt(tolerance)
	}
	j.observeSlow(e, like, health.Worse(b.Kind, level, float64(e.Usual)) > tolerance, float64(e.Count))
}

// observeUnlike is for a link that has always been as it is. Links differ for good reasons, so its
// many readings count as one, unless it is far off. A port's many links then still add up.
func (j *judge) observeUnlike(e *episode, like norm, tolerance float64) {
	worse := health.Worse(e.bundle.Kind, float64(e.Level), like.typical)
	if worse <= math.Sqrt(like.tolerance) || like.typical == 0 {
		return
	}
	// Its level is of its last readings only, so its baseline must show that the earlier ones were alike.
	hasBeen := worse
	if e.Usual > 0 {
		hasBeen = health.Worse(e.bundle.Kind, float64(e.Usual), like.baseline)
	}
	readings := 1.0
	if min(worse, hasBeen) > max(tolerance, looseTolerance) {
		readings = 2*health.Confirmed - 1 + e.length()*min(float64(e.bundle.PerSecond), 1/4.)
	}
	j.observeSlow(e, like, worse > tolerance, readings)
}

// observeSlow counts only the readings from when nothing else accounts for a slow link.
func (j *judge) observeSlow(e *episode, like norm, slow bool, readings float64) {
	symptom, loads, hosts := slowSymptoms[e.bundle.Kind], j.loadsOn(e.route), j.contention(e.route, e.bundle)
	read := e.span
	unexplained := unexplainedShare(read, loads, hosts)
	if e.State == api.Apart {
		if e.isOpen() || e.Unfinished { // its level is that of its last readings
			read.began = min(read.ended, 0) - max(warmUp, health.Confirmed/max(float64(e.bundle.PerSecond), 1e-3))
		}
		if unexplainedShare(read, loads, hosts) < whole {
			unexplained = 0
		}
	} else if unexplained > 0 {
		unexplained /= max(unexplained, unexplainedShare(read, j.withoutReadings(e)))
	}
	if slow && e.isOpen() && unexplained == 0 && unexplainedShare(read, loads) < whole {
		j.congested++
	}
	if !slow || unexplained == 0 {
		j.correct(symptom, e.route, e.span, -1)
		return
	}
	// The first slow readings only raise the suspicion, since noise lasts for a while.
	fresh := max(readings*unexplained-(health.Confirmed-1), unexplained)
	firm := readings*unexplained >= health.Confirmed
	if e.State == api.Apart {
		firm = e.length()*unexplained >= warmUp
	}
	score := readingsScore(fresh)
	if spread := float64(e.bundle.Spread); e.State == api.Slow && spread > 0 {
		// However many readings agree, the baseline itself rests on few.
		score = min(score, max(readingsScore(1), math.Pow(math.Log(float64(e.Level/e.Usual))/spread, 2)))
	}
	j.observeBad(symptom, e, observation{
		route: e.route, span: e.span, score: score, firm: firm,
		level: float64(e.Level), typical: like.typical,
	})
}

// warmUp is how many seconds a daemon's first levels take to mean something.
const warmUp = 15

// observeBundles tallies a node's attempts, and finds the links that are slow with all their bundle.
func (j *judge) observeBundles(node int32) {
	n := &j.nodes[node]
	if !n.isComplete() {
		return
	}
	for _, from := range n.ports {
		for i, b := range j.ports[from].bundles {
			if j.ports[from].shows(b, Loss) {
				j.tallyAttempts(from, i)
			}
		}
		j.eachLevel(from, func(bundle int, c class, level float64) {
			like, kind := j.norms[c], j.ports[from].bundles[bundle].Kind
			if like.typical > 0 && health.Worse(kind, level, like.typical) > math.Sqrt(like.tolerance) {
				j.observeBundle(from, bundle, c, level)
			}
		})
	}
}

func (j *judge) observeBundle(from int32, bundle int, c class, level float64) {
	n, b, like := j.nodeAt(from), j.ports[from].bundles[bundle], j.norms[c]
	tolerance := like.tolerance
	if b.Kind == probe.Latency && !j.hasQuickerRail(from, c, level/like.tolerance) {
		tolerance = max(tolerance, distanceTolerance)
	}
	listed := map[route]bool{}
	for i := range n.episodes {
		if e := &n.episodes[i]; e.bundle == b && e.holdsAt(j.measuredAt(n)) {
			listed[e.route] = true
		}
	}
	j.eachLink(from, bundle, func(r route) {
		if j.crosses(r) == c.across && !listed[r] {
			e := j.linkEpisode(r, b, api.Apart, j.standing(n))
			e.Level, e.Usual, e.Unfinished = float32(level), float32(baselineOf(b, c.across)), !e.isOpen()
			j.observeUnlike(e, like, tolerance)
		}
	})
}

// hasQuickerRail reports whether a port's node reaches its peers within a time on another rail.
// Distance is the same on all of a node's rails, so it then cannot be why the port is slow.
func (j *judge) hasQuickerRail(from int32, c class, limit float64) bool {
	for _, other := range j.nodeAt(from).ports {
		for _, b := range j.ports[other].bundles {
			if level := levelOf(b, c.across); b.Probe == c.probe && level > 0 && level < limit {
				return true
			}
		}
	}
	return false
}

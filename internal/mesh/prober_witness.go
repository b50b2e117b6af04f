package mesh

import (
	"fmt"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A port's counters are read this often, and after a stall. Each reading is a command to the firmware.
const counterInterval = 10 * time.Second

// saturatedShare is the share of time, waited for a CPU or stolen, from which a host has none to spare.
const saturatedShare = 0.9

// portCounters follows the counters of one open port.
type portCounters struct {
	reading bool // a goroutine reads them now
	at      time.Time
	totals  host.Totals
	// admitted is the arbiter's count at the last two readings, newest first. A transfer
	// that was admitted before one reading may move its bytes after it.
	admitted [2]float64
	busy     bool // jobs load the port
}

// observeTick records how late a tick was, and now and then how contended the host's CPUs are.
func (p *prober) observeTick(period, late time.Duration, now time.Time) {
	tick := health.Tick{Period: period, Late: late}
	if now.Sub(p.pressureAt) >= health.PressureInterval {
		p.pressureAt = now
		tick.Waiting, tick.Stolen = p.host.Pressure()
		p.saturated = max(tick.Waiting, tick.Stolen) >= saturatedShare
	}
	p.observe(health.Observation{Time: now, Tick: tick})
}

// announceInterval is how often a daemon repeats to its peers that it is starved.
const announceInterval = 10 * time.Second

// announceShortage tells the peers of a result that shows this process to be starved, since
// it may then be unable to accept the connection that asks for its report.
func (p *prober) announceShortage(result *probe.Result, now time.Time) {
	if now.Sub(p.announcedAt) < announceInterval || !health.IsOwnShortage(result.Detail) {
		return
	}
	p.announcedAt = now
	for _, peer := range p.peers {
		p.notify(peer.session, control.Request{Starved: result.Detail})
	}
}

// observeStarved takes a peer's announcement. Any goroutine may call it.
func (p *prober) observeStarved(peer, detail string) {
	p.call(func() {
		starved := fmt.Sprintf("%.1000s", detail)
		p.observe(health.Observation{Time: p.clock.Now(), Subject: api.Subject{Peer: peer}, Starved: starved})
	})
}

// watchPort records a rail's long transfers, and has its counters read when that is due.
func (p *prober) watchPort(r *proberRail) {
	now := p.clock.Now()
	began, ended := r.arbiter.takeLongTransfer(now)
	if !began.IsZero() {
		p.observe(health.Observation{Time: ended, Subject: api.Subject{Rail: r.Name}, Transfer: ended.Sub(began)})
	}
	// A reading after a long transfer keeps its retransmissions apart from those of a later stall.
	due := now.Sub(r.counters.at) >= counterInterval || p.health.AwaitsCounters(r.Name) || !began.IsZero()
	if !due || r.port == nil || r.counters.reading {
		return
	}
	r.counters.reading = true
	port := r.port
	go func() { // it is no worker, since Stop must not wait for a firmware that hangs
		totals := port.Totals()
		p.enqueue(func() {
			if r.port == port {
				p.observePort(r, totals, now)
			}
		}, false)
	}()
}

// forgetCounters is for a rail whose port has closed. No job loads it any longer.
func (p *prober) forgetCounters(r *proberRail) {
	if now := p.clock.Now(); r.counters.busy {
		idle := health.Port{Over: max(now.Sub(r.counters.at), 1)}
		p.observe(health.Observation{Time: now, Subject: api.Subject{Rail: r.Name}, Port: idle})
	}
	r.counters = portCounters{}
}

// observePort takes the counters as they were when their reading began.
func (p *prober) observePort(r *proberRail, totals host.Totals, now time.Time) {
	before, admitted := r.counters, r.arbiter.admittedBytes()
	r.counters = portCounters{at: now, totals: totals, admitted: [2]float64{admitted, before.admitted[0]}}
	if before.at.IsZero() {
		return
	}
	grown := func(from, to uint64) float64 { return max(0, float64(to)-float64(from)) }
	read := health.Port{
		Over: now.Sub(before.at), Counted: before.totals.Counted && totals.Counted,
		Resent:     int(grown(before.totals.Resent, totals.Resent)),
		Duplicates: int(grown(before.totals.Duplicates, totals.Duplicates)),
	}
	if before.totals.Bytes != [2]uint64{} {
		moved := max(grown(before.totals.Bytes[0], totals.Bytes[0]), grown(before.totals.Bytes[1], totals.Bytes[1]))
		ofJobs := moved - (admitted - before.admitted[1])
		read.Busy = ofJobs/read.Over.Seconds() > min(jobShare, p.applied.Limits.BusyShare)*r.BytesPerSecond()
	}
	r.counters.busy = read.Busy
	p.observe(health.Observation{Time: now, Subject: api.Subject{Rail: r.Name}, Port: read})
	p.considerBurst(r, now)
}

// jobShare is the share of a port's rate, over some seconds, from which jobs load it. It is
// below limits.busy_share, since a job sends at full rate for only a part of each step.
const jobShare = 0.02

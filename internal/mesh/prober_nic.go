package mesh

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// A NIC is read seldom, since ethtool holds a lock of the whole kernel, and more often around a suspicion.
	nicInterval, suspectNICInterval = 5 * time.Minute, 15 * time.Second
	// signsLag is how long after a fault its counters may still be moving.
	signsLag = 5 * time.Second
	// lldpInterval is that at which switches send LLDP.
	lldpInterval = 30 * time.Second
)

// NICReading is what a host shows of the hardware under a port.
type NICReading struct {
	api.NIC
	// Cabled is [host.Cabled], and Signs is [host.SignReader.Read].
	Cabled []string
	Signs  map[string]uint64
}

// nicState follows the hardware under a rail, whether its port is open or not.
type nicState struct {
	NICReading
	reading     bool // a goroutine reads it now
	readAt      time.Time
	epoch       uint64 // the rail's, at that time
	suspectedAt time.Time
}

// watchNIC has a rail's NIC read when that is due.
func (p *prober) watchNIC(r *proberRail, now time.Time) {
	nic, age := &r.nic, now.Sub(r.nic.readAt)
	suspected := nic.suspectedAt.After(nic.readAt.Add(-signsLag)) || nic.epoch != r.epoch
	if r.epoch == 0 || nic.reading || age < suspectNICInterval || age < nicInterval && !suspected {
		return
	}
	nic.reading, nic.readAt, nic.epoch = true, now, r.epoch
	info := r.Info
	go func() { // it is no worker, since Stop must not wait for a firmware that hangs
		read := p.host.ReadNIC(info)
		p.enqueue(func() {
			nic.reading, nic.NICReading = false, read
			if len(read.Signs) > 0 && p.railSet.list.Load().find(r.Name) != nil {
				p.observe(health.Observation{Time: p.clock.Now(), Subject: api.Subject{Rail: r.Name}, Signs: read.Signs})
			}
		}, false)
	}()
}

// noteSuspicion takes a run that may show a new fault of a port, or of a way through the fabric. A
// stray stall, or one under a job's load, is no reason to ask the switches.
func (p *prober) noteSuspicion(l *link, result *probe.Result, turnedDown bool, now time.Time) {
	changed := turnedDown || l.id.Kind != probe.CM && p.health.Doubt(subjectOf(l.id)) == health.Changed
	if changed || result.Stalls > 0 {
		l.rail.nic.suspectedAt = now
	}
	if turnedDown || result.Stalls > 0 && now.Sub(l.stalledAt) < api.LossWindow && !l.rail.counters.busy {
		l.suspectedAt = now
	}
	if result.Stalls > 0 {
		l.stalledAt = now
	}
}

// neighbours are the switch ports that LLDP has named, by local interface. An entry
// stays until another replaces it, since a dead switch or cable carries no LLDP.
type neighbours struct {
	known   map[string]config.SwitchPort
	asking  bool
	askedAt time.Time
	problem string
}

func (p *prober) watchNeighbours(now time.Time) {
	n := &p.neighbours
	if p.applied == nil || p.applied.Topology.LLDP == config.Off {
		n.known = nil
		return
	}
	if n.asking || now.Sub(n.askedAt) < lldpInterval {
		return
	}
	n.asking, n.askedAt = true, now
	p.workers.Go(func() {
		heard, err := p.host.Neighbours(p.running)
		p.enqueue(func() { p.takeNeighbours(heard, err) }, false)
	})
}

func (p *prober) takeNeighbours(heard map[string]config.SwitchPort, err error) {
	n := &p.neighbours
	if err != nil && err.Error() != n.problem && !errors.Is(err, host.ErrNoLLDP) && !p.stopping() {
		p.log.Warn("findings will name no switch port from LLDP", zap.Error(err))
	}
	n.asking, n.problem = false, errorText(err)
	known := map[string]config.SwitchPort{}
	for _, r := range p.rails {
		for _, iface := range r.nic.Cabled {
			if far, was := n.known[iface]; was {
				known[iface] = far
			}
		}
	}
	maps.Copy(known, heard)
	n.known = known
}

// describeNIC adds a rail's switch ports to its hardware.
func (p *prober) describeNIC(r *proberRail) api.NIC {
	nic := r.nic.NIC
	if gid, err := netip.ParseAddr(r.Info.GID); err == nil && r.Info.LinkLayer == probe.InfiniBand {
		bytes := gid.As16()
		if far, listed := p.applied.Topology.SwitchPortOf(binary.BigEndian.Uint64(bytes[8:])); listed {
			nic.Cables = []api.Cable{{SwitchPort: far}}
		}
		return nic
	}
	for _, iface := range r.nic.Cabled {
		if far, heard := p.neighbours.known[iface]; heard {
			nic.Cables = append(nic.Cables, api.Cable{Interface: iface, SwitchPort: far})
		}
	}
	return nic
}

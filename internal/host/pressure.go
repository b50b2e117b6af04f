package host

import (
	"time"

	"github.com/prometheus/procfs"
)

// Pressure follows how contended the host's CPUs are. The zero Pressure is ready to use.
type Pressure struct {
	at          time.Time
	waited      time.Duration
	stolen, all float64 // seconds of all CPUs
}

// Read returns two shares of the time since its last call: that in which some task waited for
// a CPU, and that which a hypervisor took. A share is 0 at first, or if the kernel does not tell.
func (p *Pressure) Read() (waiting, stolen float32) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0
	}
	before := *p
	p.at = time.Now()
	if stats, err := proc.PSIStatsForResource("cpu"); err == nil && stats.Some != nil {
		p.waited = time.Duration(stats.Some.Total) * time.Microsecond
	}
	if stat, err := proc.Stat(); err == nil {
		cpu := stat.CPUTotal
		p.stolen = cpu.Steal
		p.all = cpu.User + cpu.Nice + cpu.System + cpu.Idle + cpu.Iowait + cpu.IRQ + cpu.SoftIRQ + cpu.Steal
	}
	if before.at.IsZero() || p.all <= before.all {
		return 0, 0
	}
	waiting = float32(p.waited-before.waited) / float32(p.at.Sub(before.at))
	return waiting, float32((p.stolen - before.stolen) / (p.all - before.all))
}

package health

import (
	"maps"
	"math"
	"path"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// Sign is a counter of a port that points to a cause.
type Sign struct {
	// Source is "ethtool", or the port's directory in sysfs that has the counter.
	Source string
	// Name is a glob for ethtool's counters.
	Name  string
	Cause api.Cause
	// A healthy port's counter rises by less than least, or more slowly than perSecond.
	least     uint64
	perSecond float64
}

const (
	// cableErrors is a rate a second: 120 an hour.
	cableErrors = 120. / 3600
	// pausedMicroseconds is a quarter of each second, and pauseFrames the frames that take about as long at 100 Gbit/s.
	pausedMicroseconds, pauseFrames = 250_000, 750
	// markedPackets is a rate a second that no probe of ours reaches.
	markedPackets = 2000
)

// Signs are those of mlx5, bnxt_re, irdma, Soft-RoCE and InfiniBand. Errors that FEC
// corrected are no sign, since a healthy fast link has them all the time.
var Signs = []Sign{
	{"ethtool", "rx_crc_errors_phy", api.CableErrors, Confirmed, cableErrors},
	{"ethtool", "rx_pcs_symbol_err_phy", api.CableErrors, Confirmed, cableErrors},
	{"ethtool", "rx_fcs_err_frames", api.CableErrors, Confirmed, cableErrors},
	{"ethtool", "rx_pcs_symbol_err", api.CableErrors, Confirmed, cableErrors},
	{"ethtool", "rx_fec_uncorrectable_blocks", api.CableErrors, Confirmed, cableErrors},
	{"ethtool", "rx_crc_errors.nic", api.CableErrors, Confirmed, cableErrors},
	{"counters", "symbol_error", api.CableErrors, Confirmed, cableErrors},
	{"counters", "port_rcv_errors", api.CableErrors, Confirmed, cableErrors},
	{"counters", "local_link_integrity_errors", api.CableErrors, 1, 0},

	{"ethtool", "link_down_events_phy", api.Flaps, 1, 0},
	{"ethtool", "module_unplug", api.Flaps, 1, 0},
	{"ethtool", "link_down_events", api.Flaps, 1, 0},
	{"ethtool", "mac_local_faults.nic", api.Flaps, 1, 0},
	{"hw_counters", "link_downed", api.Flaps, 1, 0},
	{"counters", "link_downed", api.Flaps, 1, 0},
	{"counters", "link_error_recovery", api.Flaps, 1, 0},

	{"ethtool", "tx_pause_storm_error_events", api.PauseStorm, 1, 0},
	{"ethtool", "[rt]x_prio?_pause_duration", api.PauseStorm, 1, pausedMicroseconds},
	{"ethtool", "pfc_pri?_[rt]x_duration_us", api.PauseStorm, 1, pausedMicroseconds},
	{"ethtool", "[rt]x_priority_?_xoff.nic", api.PauseStorm, 1, pauseFrames},

	{"hw_counters", "np_ecn_marked_roce_packets", api.Congestion, 1, markedPackets},
	{"hw_counters", "rp_cnp_handled", api.Congestion, 1, markedPackets},
	{"hw_counters", "rx_ecn_marked_pkts", api.Congestion, 1, markedPackets},
	{"hw_counters", "RxECNMrkd", api.Congestion, 1, markedPackets},
	{"hw_counters", "cnpHandled", api.Congestion, 1, markedPackets},
	{"counters", "port_xmit_discards", api.Congestion, Confirmed, 1},
	{"counters", "port_xmit_wait", api.Congestion, 1, 1e6},
}

// SignOf finds the sign of a counter, whose name may follow an interface and a slash.
func SignOf(counter string) (Sign, bool) {
	i := slices.IndexFunc(Signs, func(s Sign) bool {
		matches, _ := path.Match(s.Name, path.Base(counter)) // the globs are valid
		return matches
	})
	if i < 0 {
		return Sign{}, false
	}
	return Signs[i], true
}

// isSaturated is for InfiniBand's counters of 4 to 32 bits, which stop at their limit.
func isSaturated(sign Sign, count uint64) bool {
	if sign.Name == "local_link_integrity_errors" {
		return count == 15
	}
	return sign.Source != "ethtool" && slices.Contains([]uint64{math.MaxUint8, math.MaxUint16, math.MaxUint32}, count)
}

// addSigns records the counters that have risen as no healthy port's do. Those of
// congestion count only under a job's load, since our own transfers move them too.
func (n *Node) addSigns(p *port, counts map[string]uint64, now time.Time) {
	before, from := p.signs, p.signsAt
	p.signs, p.signsAt = counts, now
	risen := map[string]uint64{}
	for name, count := range counts {
		sign, known := SignOf(name)
		earlier, had := before[name]
		if !known || !had || count < earlier || isSaturated(sign, count) || sign.Cause == api.Congestion && !p.busy {
			continue
		}
		if by := count - earlier; by >= sign.least && float64(by) >= sign.perSecond*now.Sub(from).Seconds() {
			risen[name] = by
		}
	}
	if len(risen) == 0 {
		return
	}
	rail := api.Subject{Rail: p.name}
	e := n.latest(rail, api.Counted)
	if e == nil || !e.Ended.Equal(from) || !maps.EqualFunc(e.Risen, risen, func(_, _ uint64) bool { return true }) {
		e = n.add(rail, api.Counted, from)
	}
	for name, by := range e.Risen {
		risen[name] += by
	}
	e.Risen, e.Ended = risen, now
}

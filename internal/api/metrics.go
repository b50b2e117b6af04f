package api

import (
	"maps"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

type metric struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("rdmaprobe_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("rdmaprobe_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

func railLabels(more ...string) []string {
	return append([]string{"src", "src_group", "src_rail"}, more...)
}

// The metrics of the daemon's own state. Those of its links are in package exporter.
var (
	reloadMetric = gauge("config_last_reload_successful",
		"Whether the last reload of the config succeeded, or there has been none.")
	logLinesDroppedMetric = counter("log_lines_dropped",
		"Log lines dropped because standard error was full or closed.")
	historyOnDiskMetric = gauge("history_on_disk",
		"Whether the node's history is being written to disk.", "src")
	historyBytesMetric = gauge("history_size_bytes",
		"Size of the node's history.", "src")
	historyUnreadableMetric = gauge("history_unreadable_files",
		"History files that are damaged, or of a later release.", "src")
	refusalsMetric = counter("refusals",
		"Callers and requests that this node turned away.", "src", "reason")
	controlUpMetric = gauge("control_up",
		"Whether the control connection to the peer's daemon is up.", "src", "dst")
	maintenanceMetric = gauge("maintenance",
		"Whether a maintenance file lists the node, which is this one or a peer that it probes.", "src", "node")
	railUpMetric = gauge("rail_up",
		"Whether the local rail can carry probes.", railLabels()...)
	railQueuePairsMetric = gauge("rail_queue_pairs",
		"Queue pairs held on the rail, as initiator and as responder.", railLabels()...)
	railSpeedMetric = gauge("rail_speed_bytes_per_second",
		"Rate of the rail, as configured or as its port reports.", railLabels()...)
	railInfoMetric = gauge("rail_info", "The port behind a rail. Always 1.",
		railLabels("transport", "provider", "device", "port", "interface", "address",
			"gid", "gid_index", "link_layer", "mtu", "connect")...)
	probeInfoMetric = gauge("probe_info", "A probe's settings in effect on a rail. Always 1.",
		railLabels("probe", "kind", "op", "size", "inline", "dscp", "service_level", "relaxed_ordering", "interval")...)
)

// psm2Help describes each matched-queue statistic, by the library's name for it.
var psm2Help = map[string]string{
	"rx_user_num":     "Messages that found a receive posted.",
	"rx_user_bytes":   "Bytes of the messages that found a receive posted.",
	"rx_sys_num":      "Messages that came before a receive was posted.",
	"rx_sys_bytes":    "Bytes of the messages that came before a receive was posted.",
	"rx_sysbuf_num":   "Buffers that the library took to hold early messages.",
	"rx_sysbuf_bytes": "Bytes of the buffers that the library took to hold early messages.",
	"rx_shm_num":      "Messages received through shared memory.",
	"tx_num":          "Messages sent.",
	"tx_eager_num":    "Messages sent without asking the receiver first.",
	"tx_eager_bytes":  "Bytes sent without asking the receiver first.",
	"tx_rndv_num":     "Messages sent by rendezvous.",
	"tx_rndv_bytes":   "Bytes sent by rendezvous.",
	"tx_shm_num":      "Messages sent through shared memory.",
}

// StatusCollector is a [prometheus.Collector] of the status that it returns at
// each scrape. It does not read the status's links.
type StatusCollector func() Status

// Describe sends nothing, which registers the collector as unchecked.
func (StatusCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c StatusCollector) Collect(metrics chan<- prometheus.Metric) {
	eachSeries(c(), func(m metric, value float64, labels ...string) {
		for i := range labels {
			labels[i] = exporter.LabelValue(labels[i])
		}
		metrics <- prometheus.MustNewConstMetric(m.desc, m.valueType, value, labels...)
	})
}

// CountSeries returns how many series a [StatusCollector] has on a node with these links.
func CountSeries(links []probe.LinkID) int {
	rails := map[string]map[string]bool{} // the probes of each
	peers := map[string]PeerStatus{}
	for _, id := range links {
		if rails[id.SrcRail] == nil {
			rails[id.SrcRail] = map[string]bool{}
		}
		rails[id.SrcRail][id.Probe] = true
		peers[id.Dst] = PeerStatus{Name: id.Dst}
	}
	status := Status{Refusals: Refusals(), History: &HistoryStatus{}, Peers: slices.Collect(maps.Values(peers))}
	for _, probes := range rails {
		status.Rails = append(status.Rails, RailStatus{BytesPerSecond: 1, Probes: make([]ProbeStatus, len(probes))})
	}
	count := 0
	eachSeries(status, func(metric, float64, ...string) { count++ })
	return count
}

type emitFunc func(m metric, value float64, labels ...string)

func eachSeries(s Status, emit emitFunc) {
	emit(reloadMetric, oneIf(s.ReloadError == ""))
	emit(logLinesDroppedMetric, float64(s.LogLinesDropped))
	emit(maintenanceMetric, oneIf(s.Maintenance), s.Node, s.Node)
	if h := s.History; h != nil {
		emit(historyOnDiskMetric, oneIf(h.OnDisk), s.Node)
		emit(historyBytesMetric, float64(h.Bytes), s.Node)
		emit(historyUnreadableMetric, float64(h.Unreadable), s.Node)
	}
	for reason, count := range s.Refusals {
		emit(refusalsMetric, float64(count), s.Node, string(reason))
	}
	for _, peer := range s.Peers {
		emit(controlUpMetric, oneIf(peer.ControlUp), s.Node, peer.Name)
		if peer.Name != s.Node {
			emit(maintenanceMetric, oneIf(peer.Maintenance), s.Node, peer.Name)
		}
	}
	for _, rail := range s.Rails {
		eachRailSeries(rail, func(m metric, value float64, labels ...string) {
			emit(m, value, append([]string{s.Node, s.Group, rail.Name}, labels...)...)
		})
	}
}

func eachRailSeries(rail RailStatus, emit emitFunc) {
	emit(railUpMetric, oneIf(rail.Up))
	emit(railQueuePairsMetric, float64(rail.QueuePairs))
	if rail.BytesPerSecond > 0 {
		emit(railSpeedMetric, rail.BytesPerSecond)
	}
	for name, count := range rail.PSM2 {
		if help, known := psm2Help[name]; known {
			emit(counter("psm2_"+name, help, railLabels()...), float64(count))
		}
	}
	gidIndex := ""
	if rail.GIDIndex != nil {
		gidIndex = strconv.Itoa(*rail.GIDIndex)
	}
	emit(railInfoMetric, 1, rail.Transport, rail.Provider, rail.Device, emptyIfZero(rail.Port), rail.Interface,
		rail.Address, rail.GID, gidIndex, rail.LinkLayer, emptyIfZero(rail.MTU), rail.Connect)
	for _, p := range rail.Probes {
		emit(probeInfoMetric, 1, p.Name, string(p.Kind), string(p.Op), emptyIfZero(p.Size), strconv.Itoa(p.Inline),
			strconv.Itoa(p.DSCP), strconv.Itoa(p.ServiceLevel), strconv.FormatBool(p.RelaxedOrdering),
			strconv.FormatFloat(p.IntervalSeconds, 'f', -1, 64))
	}
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func emptyIfZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

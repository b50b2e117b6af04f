package exporter

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var (
	controlLabels     = []string{"src", "dst"}
	maintenanceLabels = []string{"src", "node"}
	refusalLabels     = []string{"src", "reason"}
	railInfoLabels    = with(railLabels,
		"transport", "provider", "device", "port", "interface", "address", "gid", "gid_index", "link_layer", "mtu", "connect")
	probeInfoLabels = with(railLabels,
		"probe", "kind", "op", "size", "inline", "dscp", "service_level", "relaxed_ordering", "interval")

	upDesc = prometheus.NewDesc("rdmaprobe_up",
		"Whether the link's last attempt succeeded. Absent while it has none, or is only skipped.", pathLabels, nil)
	attemptsDesc = prometheus.NewDesc("rdmaprobe_attempts_total",
		"Latency samples, transfers or connections attempted.", pathLabels, nil)
	failuresDesc = prometheus.NewDesc("rdmaprobe_failures_total",
		"Attempts that failed.", pathLabels, nil)
	stallsDesc = prometheus.NewDesc("rdmaprobe_stalls_total",
		"Latency samples that reached the stall threshold.", pathLabels, nil)
	recentLatencyDesc = prometheus.NewDesc("rdmaprobe_recent_latency_seconds",
		"Median round trip of the last 30 seconds.", pathLabels, nil)
	lastBandwidthDesc = prometheus.NewDesc("rdmaprobe_last_bandwidth_bytes_per_second",
		"Payload rate of the last transfer that was measured.", pathLabels, nil)
	pathMTUDesc = prometheus.NewDesc("rdmaprobe_path_mtu_bytes",
		"Least path MTU agreed between two rails.", pairLabels, nil)
	controlUpDesc = prometheus.NewDesc("rdmaprobe_control_up",
		"Whether the control connection to the peer's daemon is up.", controlLabels, nil)
	maintenanceDesc = prometheus.NewDesc("rdmaprobe_maintenance",
		"Whether a maintenance file lists the node, which is this one or a peer that it probes.", maintenanceLabels, nil)
	railUpDesc = prometheus.NewDesc("rdmaprobe_rail_up",
		"Whether the local rail can carry probes.", railLabels, nil)
	railQueuePairsDesc = prometheus.NewDesc("rdmaprobe_rail_queue_pairs",
		"Queue pairs held on the rail, as initiator and as responder.", railLabels, nil)
	railSpeedDesc = prometheus.NewDesc("rdmaprobe_rail_speed_bytes_per_second",
		"Rate of the rail, as configured or as its port reports.", railLabels, nil)
	railInfoDesc = prometheus.NewDesc("rdmaprobe_rail_info",
		"The port behind a rail. Always 1.", railInfoLabels, nil)
	probeInfoDesc = prometheus.NewDesc("rdmaprobe_probe_info",
		"A probe's settings in effect on a rail. Always 1.", probeInfoLabels, nil)
	reloadDesc = prometheus.NewDesc("rdmaprobe_config_last_reload_successful",
		"Whether the last reload of the config succeeded, or there has been none.", nil, nil)
	logDroppedDesc = prometheus.NewDesc("rdmaprobe_log_lines_dropped_total",
		"Log lines dropped because standard error was full or closed.", nil, nil)
	refusalsDesc = prometheus.NewDesc("rdmaprobe_refusals_total",
		"Callers and requests that this node turned away.", refusalLabels, nil)
)

// snapshotCollector makes metrics from one snapshot at each scrape, so that they
// agree with each other and cost nothing in between.
type snapshotCollector struct {
	exporter *Exporter
	snapshot func() api.Status
	group    string // of the scrape in hand
}

func (c snapshotCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		upDesc, attemptsDesc, failuresDesc, stallsDesc, recentLatencyDesc, lastBandwidthDesc, pathMTUDesc,
		controlUpDesc, maintenanceDesc, railUpDesc, railQueuePairsDesc, railSpeedDesc, railInfoDesc, probeInfoDesc, reloadDesc, refusalsDesc,
		logDroppedDesc,
	} {
		descs <- desc
	}
	for _, desc := range psm2Descs {
		descs <- desc
	}
}

func (c snapshotCollector) Collect(metrics chan<- prometheus.Metric) {
	snapshot, out := c.snapshot(), samples(metrics)
	c.group = snapshot.Group
	out.flag(maintenanceDesc, newLabelSet(maintenanceLabels, c.exporter.node, c.exporter.node), snapshot.Maintenance)
	out.flag(reloadDesc, newLabelSet(nil), snapshot.ReloadError == "")
	out.counter(logDroppedDesc, newLabelSet(nil), snapshot.LogLinesDropped)
	for reason, count := range snapshot.Refusals {
		out.counter(refusalsDesc, newLabelSet(refusalLabels, c.exporter.node, string(reason)), count)
	}
	for _, rail := range snapshot.Rails {
		c.collectRail(out, rail)
	}
	for _, peer := range snapshot.Peers {
		out.flag(controlUpDesc, newLabelSet(controlLabels, c.exporter.node, peer.Name), peer.ControlUp)
		if labelValue(peer.Name) != c.exporter.node {
			out.flag(maintenanceDesc, newLabelSet(maintenanceLabels, c.exporter.node, peer.Name), peer.Maintenance)
		}
	}
	for _, link := range snapshot.Links {
		c.collectLink(out, link)
	}
	if !c.exporter.railScope.Load() {
		c.collectPathMTUs(out, snapshot.Links)
	}
}

func (c snapshotCollector) collectRail(out samples, rail api.RailStatus) {
	node, group := c.exporter.node, c.group
	labels := newLabelSet(railLabels, node, group, rail.Name)
	out.flag(railUpDesc, labels, rail.Up)
	out.gauge(railQueuePairsDesc, labels, float64(rail.QueuePairs))
	out.figure(railSpeedDesc, labels, rail.BytesPerSecond)
	for name, desc := range psm2Descs {
		if count, kept := rail.PSM2[name]; kept {
			out.counter(desc, labels, count)
		}
	}

	gidIndex := ""
	if rail.GIDIndex != nil {
		gidIndex = strconv.Itoa(*rail.GIDIndex)
	}
	out.gauge(railInfoDesc, newLabelSet(railInfoLabels, node, group, rail.Name,
		rail.Transport, rail.Provider, rail.Device, emptyIfZero(rail.Port), rail.Interface, rail.Address,
		rail.GID, gidIndex, rail.LinkLayer, emptyIfZero(rail.MTU), rail.Connect), 1)

	for _, p := range rail.Probes {
		out.gauge(probeInfoDesc, newLabelSet(probeInfoLabels, node, group, rail.Name,
			p.Name, string(p.Kind), string(p.Op), emptyIfZero(p.Size), strconv.Itoa(p.Inline),
			strconv.Itoa(p.DSCP), strconv.Itoa(p.ServiceLevel), strconv.FormatBool(p.RelaxedOrdering),
			strconv.FormatFloat(p.IntervalSeconds, 'f', -1, 64)), 1)
	}
}

func (c snapshotCollector) collectLink(out samples, link probe.LinkStatus) {
	labels := newLabelSet(pathLabels, c.exporter.node, c.group, link.SrcRail,
		link.Dst, link.DstGroup, link.DstRail, link.Probe, string(link.Kind), strconv.Itoa(link.Path))
	if link.State == probe.Up || link.State == probe.Down {
		out.flag(upDesc, labels, link.State == probe.Up)
	}
	out.counter(attemptsDesc, labels, link.Attempts)
	out.counter(failuresDesc, labels, link.Failures)
	out.counter(stallsDesc, labels, link.Stalls)
	out.figure(recentLatencyDesc, labels, link.RecentLatency)
	out.figure(lastBandwidthDesc, labels, link.LastBytesPerSecond)
}

func (c snapshotCollector) collectPathMTUs(out samples, links []probe.LinkStatus) {
	type pair struct{ srcRail, dst, dstGroup, dstRail string }
	least := make(map[pair]int)
	for _, link := range links {
		p := pair{link.SrcRail, link.Dst, link.DstGroup, link.DstRail}
		if mtu, ok := least[p]; link.PathMTU > 0 && (!ok || link.PathMTU < mtu) {
			least[p] = link.PathMTU
		}
	}
	for p, mtu := range least {
		labels := newLabelSet(pairLabels, c.exporter.node, c.group, p.srcRail, p.dst, p.dstGroup, p.dstRail)
		out.gauge(pathMTUDesc, labels, float64(mtu))
	}
}

func emptyIfZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

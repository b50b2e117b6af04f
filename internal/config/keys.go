package config

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// This file is the table of every key. Its order is that of the effective config.
// A top-level key that has only a writer depends on other keys, so Parse reads it after them.

func (c *Config) keys() []key {
	limits, metrics := &c.Limits, &c.Metrics
	return []key{
		bind("node", &c.Node, nameBy(parseNodeName)),
		{name: "peers", write: c.peersNode},
		bindPaths("peer_files", &c.PeerFiles),
		bindPaths("maintenance_files", &c.MaintenanceFiles),
		{name: "control", write: section("control", c.Control.keys()...).write},
		section("mesh",
			bind("fanout", &c.Mesh.Fanout, fanout).byDefault("16"),
			bind("group_label", &c.Mesh.GroupLabel, nameBy(parseRequiredName)).byDefault("rack"),
		),
		section("discovery", bindPatterns("exclude", &c.Discovery.Exclude)).unlessEmpty(),
		section("topology",
			bindPaths("files", &c.Topology.Files),
			bind("lldp", &c.Topology.LLDP, autoOrOff).byDefault(Auto),
			bind("trace", &c.Topology.Trace, autoOrOff).byDefault(Auto),
		),
		{name: "rails", write: c.railsNode},
		{name: "defaults", write: c.defaultsNode},
		{name: "probes", write: c.probesNode},
		section("limits",
			bind("bandwidth_share", &limits.BandwidthShare, share).byDefault("0.1%"),
			bind("busy_share", &limits.BusyShare, share).byDefault("30%"),
			bind("qps_per_rail", &limits.QueuePairsPerRail, between(1, 1<<20)).byDefault("1024"),
			bind("memory_per_rail", &limits.MemoryPerRail, size64).byDefault("256MiB"),
			bind("qps_per_peer", &limits.QueuePairsPerPeer, between(1, 1<<20)).byDefault("512"),
			bind("memory_per_peer", &limits.MemoryPerPeer, size64).byDefault("128MiB"),
			bind("cm_per_second", &limits.CMPerSecond, positive).byDefault("10"),
		),
		section("metrics",
			bind("histograms", &metrics.Histograms, oneOf(HistogramsBoth, HistogramsNative, HistogramsClassic)).
				byDefault(HistogramsBoth),
			bind("scope", &metrics.Scope, oneOf(ScopeAuto, ScopePeer, ScopeRail)).byDefault(ScopeAuto),
			section("buckets",
				bindBuckets("latency", &metrics.Buckets.Latency, parseSeconds),
				bindBuckets("bandwidth", &metrics.Buckets.Bandwidth, units.ParseRate),
				bindBuckets("cm", &metrics.Buckets.CM, parseSeconds),
			),
		),
		section("history",
			c.historyDirectoryKey(),
			bind("retention", &c.History.Retention, retention).byDefault("14d"),
			bind("max_size", &c.History.MaxSize, historySize).byDefault("256MiB"),
		),
	}
}

func (c *Control) keys() []key {
	return []key{
		{name: "listen", set: c.setListen, write: c.listenNode, initial: ":14792"},
		bind("cm_port", &c.CMPort, portNumber).byDefault("14793"),
		bind("secret_file", &c.SecretFile, nameBy(parseSecretPath)),
	}
}

func (r *Rail) keys() []key {
	const (
		verbs  = probe.TransportVerbs
		tcp    = probe.TransportTCP
		fabric = probe.TransportFabric
		psm2   = probe.TransportPSM2
	)
	return []key{
		bind("name", &r.Name, nameBy(parseName)),
		bind("transport", &r.Transport, oneOf(verbs, tcp, fabric, psm2)).byDefault(verbs),
		bind("provider", &r.Provider, nameBy(parseProvider)).onlyOn(fabric),
		bind("device", &r.Device, nameBy(parseDevice)).onlyOn(verbs, fabric, psm2),
		bind("port", &r.Port, unlessZero(between(1, 255))).onlyOn(verbs, psm2),
		bind("interface", &r.Interface, nameBy(parseInterface)).onlyOn(verbs, tcp, fabric),
		bind("subnet", &r.Subnet, unlessZero(subnet)).onlyOn(verbs, tcp, fabric),
		bind("pci", &r.PCI, nameBy(parsePCI)).onlyOn(verbs),
		bind("rate", &r.Rate, unlessZero(rate)),
		bind("gid_index", &r.GIDIndex, optional(between(0, 255).parse)).onlyOn(verbs),
		bind("pkey", &r.PKey, unlessZero(pkey)).onlyOn(verbs),
		bind("mtu", &r.MTU, unlessZero(mtu)).onlyOn(verbs),
		bind("connect", &r.Connect, oneOf(probe.ConnectAuto, probe.ConnectExchange, probe.ConnectCM)).
			byDefault(probe.ConnectAuto).onlyOn(verbs),
		bind("dscp", &r.DSCP, optional(probeInt("dscp"))).onlyOn(verbs, tcp),
		bind("service_level", &r.ServiceLevel, optional(probeInt("service_level"))).onlyOn(verbs),
		bindNodes("nodes", &r.Nodes),
	}
}

// specKeys fill a probe.Spec, and are also the flags of the probe command.
// Package probe has their defaults and ranges, since it checks peers' requests too.
func specKeys(s *probe.Spec) []key {
	return []key{
		bind("kind", &s.Kind, word[probe.Kind]()).withHelp("What to measure: latency, bandwidth or cm."),
		bind("op", &s.Op, operation).
			withHelp("Operation: write, read or send; for latency also send_imm, write_imm, fetch_add or cmp_swap."),
		bind("size", &s.Size, size).withHelp("Size of a message, such as 64 or 4KiB."),
		bind("samples", &s.Samples, integer).withHelp("Latency: round trips to time."),
		bind("wait", &s.Wait, word[probe.Wait]()).
			withHelp("Latency: how to wait for a completion: auto, poll or event."),
		bind("inline", &s.Inline, inlineSize).withHelp("Latency: largest message to send inline; 0 for none."),
		bind("stall_threshold", &s.StallThreshold, zeroAs("auto", duration)).
			withHelp("Latency: a sample this slow is a stall; auto derives it from the usual median."),
		bind("bytes", &s.Bytes, size64).withHelp("Bandwidth: payload of a transfer, such as 32MiB."),
		bind("max_duration", &s.MaxDuration, duration).withHelp("Bandwidth: post no message after this long."),
		bind("qps", &s.QPs, integer).withHelp("Bandwidth: queue pairs."),
		bind("depth", &s.Depth, integer).withHelp("Bandwidth: most messages in flight."),
		bind("post_list", &s.PostList, integer).
			withHelp("Bandwidth: messages chained in one post; 0 is a quarter of depth."),
		bind("read_depth", &s.ReadDepth, integer).
			withHelp("Bandwidth, read: outstanding reads; 0 is the most that both devices allow."),
		bind("rx_depth", &s.RxDepth, integer).withHelp("Bandwidth, send: receives that the responder keeps posted."),
		bind("bidirectional", &s.Bidirectional, boolean).withHelp("Bandwidth: transfer both ways at once."),
		bind("relaxed_ordering", &s.RelaxedOrdering, boolean).
			withHelp("Bandwidth: register memory with PCIe relaxed ordering."),
		bind("verify", &s.Verify, boolean).withHelp("Bandwidth: check the data that arrives."),
		bind("connections", &s.Connections, integer).withHelp("CM: connections to make and close."),
		bind("timeout", &s.Timeout, duration).
			withHelp("Deadline for one sample, one pause in a transfer, or one connection."),
		bind("dscp", &s.DSCP, integer).withHelp("DSCP of the probe's packets."),
		bind("service_level", &s.ServiceLevel, integer).withHelp("InfiniBand service level."),
		bind("ack_timeout", &s.AckTimeout, integer).withHelp("ACK timeout, as n in 4.096 µs × 2^n."),
		bind("retry_count", &s.RetryCount, integer).withHelp("Retransmissions before a queue pair fails."),
	}
}

// settingKeys are the single values that a probe and the defaults section both take.
func (p *Probe) settingKeys() []key {
	return slices.Concat(specKeys(&p.Spec), []key{
		bind("interval", &p.Interval, interval),
		bind("cross_rail", &p.CrossRail, boolean),
		bind("paths", &p.Paths, between(1, 256)),
	})
}

// identityKeys are those that the defaults section does not take.
func (p *Probe) identityKeys() []key {
	return []key{
		bind("name", &p.Name, nameBy(parseRequiredName)),
		bind("built_in", &p.BuiltIn, unlessZero(boolean)),
	}
}

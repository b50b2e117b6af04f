package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	defaultControlPort   = 14792
	defaultCMPort        = 14793
	maxQueuePairsPerRail = 1 << 20
	maxBuckets           = 256
)

func (c *Control) fields() []field {
	return []field{
		{key: "listen", isName: true, set: c.setListen, get: func() string { return formatAddress(c.Host, c.Port) }},
		bind("cm_port", &c.CMPort, parsePort, formatPort),
		{key: "secret_file", isName: true, set: c.setSecretFile, get: func() string { return c.SecretFile }},
	}
}

func (c *Control) setSecretFile(path string) error {
	if path != "" && !filepath.IsAbs(path) {
		return errors.New("is not an absolute path; give the path of a file that holds the secret, never the secret itself")
	}
	c.SecretFile = path
	return nil
}

func (c *Control) setListen(text string) error {
	if text != "" && strings.Trim(text, "0123456789") == "" {
		text = ":" + text
	}
	host, port, err := parseAddress(text)
	if err != nil {
		return err
	}
	if addr, isIP := parseIP(host); isIP && addr.IsUnspecified() {
		host = ""
	}
	c.Host, c.Port = host, cmp.Or(port, defaultControlPort)
	return nil
}

func (r *reader) control(node *yaml.Node, rails []Rail) Control {
	control := Control{Port: defaultControlPort, CMPort: defaultCMPort}
	m, _ := r.mapping(node, "control", keysOf(control.fields())...)
	usesTCP := slices.ContainsFunc(rails, func(rail Rail) bool { return rail.Transport == probe.TransportTCP })
	if r.fill(m, control.fields()) && usesTCP && control.Port == control.CMPort {
		r.addf(m.lineOf("cm_port"), "listen and cm_port are both %d, and tcp rails listen on cm_port; change one of them", control.Port)
	}
	return control
}

func (m *Mesh) fields() []field {
	return []field{
		bind("fanout", &m.Fanout, parseFanout, formatFanout),
		bindName("group_label", &m.GroupLabel, parseRequiredName),
	}
}

func (r *reader) mesh(node *yaml.Node) Mesh {
	mesh := Mesh{Fanout: 16, GroupLabel: "rack"}
	m, _ := r.mapping(node, "mesh", keysOf(mesh.fields())...)
	r.fill(m, mesh.fields())
	return mesh
}

func parseFanout(text string) (int, error) {
	if strings.EqualFold(text, "all") {
		return 0, nil
	}
	fanout, err := intFrom(1, maxPeers)(text)
	if err != nil {
		return 0, fmt.Errorf("is %.80q; write all, or a number of peers from 1 to %d", text, maxPeers)
	}
	return fanout, nil
}

func formatFanout(fanout int) string {
	if fanout == 0 {
		return "all"
	}
	return strconv.Itoa(fanout)
}

func (l *Limits) fields() []field {
	return []field{
		bind("bandwidth_share", &l.BandwidthShare, units.ParseShare, units.FormatShare),
		bind("busy_share", &l.BusyShare, units.ParseShare, units.FormatShare),
		bind("qps_per_rail", &l.QueuePairsPerRail, intFrom(1, maxQueuePairsPerRail), strconv.Itoa),
		bind("memory_per_rail", &l.MemoryPerRail, units.ParseSize, units.FormatSize),
		bind("qps_per_peer", &l.QueuePairsPerPeer, intFrom(1, maxQueuePairsPerRail), strconv.Itoa),
		bind("memory_per_peer", &l.MemoryPerPeer, units.ParseSize, units.FormatSize),
		bind("cm_per_second", &l.CMPerSecond, parsePositive, formatFloat),
	}
}

func (r *reader) limits(node *yaml.Node) Limits {
	limits := Limits{BandwidthShare: 0.001, BusyShare: 0.3, QueuePairsPerRail: 1024, MemoryPerRail: 256 << 20, QueuePairsPerPeer: 512, MemoryPerPeer: 128 << 20, CMPerSecond: 10}
	m, _ := r.mapping(node, "limits", keysOf(limits.fields())...)
	r.fill(m, limits.fields())
	return limits
}

func (m *Metrics) fields() []field {
	return []field{
		bindChoice("histograms", &m.Histograms, HistogramsBoth, HistogramsNative, HistogramsClassic),
		bindChoice("scope", &m.Scope, ScopeAuto, ScopePeer, ScopeRail),
	}
}

func (r *reader) metrics(node *yaml.Node) Metrics {
	metrics := Metrics{Histograms: HistogramsBoth, Scope: ScopeAuto}
	m, _ := r.mapping(node, "metrics", keysOf(metrics.fields(), "buckets")...)
	r.fill(m, metrics.fields())
	buckets, _ := r.mapping(m.value("buckets"), "buckets", "latency", "bandwidth", "cm")
	metrics.Buckets = Buckets{
		Latency:   r.bounds(buckets, "latency", parseSeconds),
		Bandwidth: r.bounds(buckets, "bandwidth", units.ParseRate),
		CM:        r.bounds(buckets, "cm", parseSeconds),
	}
	return metrics
}

func (r *reader) bounds(buckets mapping, key string, withUnit func(string) (float64, error)) []float64 {
	var bounds []float64
	items := r.list(key, buckets.value(key))
	if len(items) > maxBuckets {
		r.addf(buckets.lineOf(key), "%s has %d buckets; keep at most %d", key, len(items), maxBuckets)
		return nil
	}
	for _, item := range items {
		text, ok := r.text(key, item)
		if !ok {
			continue
		}
		bound, err := parseBound(text, withUnit)
		if err == nil && len(bounds) > 0 && bound <= bounds[len(bounds)-1] {
			err = fmt.Errorf("%.80q is not above the one before it; list the bounds in rising order", text)
		}
		if err != nil {
			r.addf(item.Line, "%s bucket %v", key, err)
			continue
		}
		bounds = append(bounds, bound)
	}
	return bounds
}

// parseBound takes a bare number in the metric's own unit, as Prometheus does.
func parseBound(text string, withUnit func(string) (float64, error)) (float64, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return parsePositive(text)
	}
	return withUnit(text)
}

func parseSeconds(text string) (float64, error) {
	d, err := units.ParseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("is zero; write a time above 0")
	}
	return float64(d) / 1e9, err
}

func parsePositive(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n > 0) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("is %.80q; it must be a finite number above 0", text)
	}
	return n, nil
}

func formatFloat(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

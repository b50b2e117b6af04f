package exporter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A level says which links share a family's series, and so which labels it has.
type level int

const (
	perRail      level = iota
	perRailProbe       // one probe on one rail
	perPair            // one rail and one rail of a peer; absent in rail scope
	perPeerProbe       // one probe on one pair, or in rail scope on one rail
	perLink
)

// linkLabels are the labels of the level perLink. Most other levels have the first few.
var linkLabels = []string{"src", "src_group", "src_rail", "dst", "dst_group", "dst_rail", "probe", "kind", "path"}

var levelLabels = [...][]string{
	perRail:      linkLabels[:3],
	perRailProbe: {"src", "src_group", "src_rail", "probe"},
	perPair:      linkLabels[:6],
	perPeerProbe: linkLabels[:8],
	perLink:      linkLabels,
}

func (f *family) labelNames() []string {
	if f.label == "" {
		return levelLabels[f.level]
	}
	return append(slices.Clip(levelLabels[f.level]), f.label)
}

// setKey is the same for all the links that share the series of a level.
type setKey struct {
	level level
	id    probe.LinkID // only the fields that the level's labels show
}

func (o *Options) setKey(level level, id probe.LinkID) setKey {
	if level != perLink {
		id.Path = 0
	}
	if level == perRail || level == perPair {
		id.Probe, id.Kind = "", ""
	}
	if level == perRail || level == perRailProbe || level == perPeerProbe && o.RailScope {
		id.Dst, id.DstGroup, id.DstRail = "", "", ""
	}
	return setKey{level, id}
}

// labelPairs returns the labels of one series, sorted by name. own is the value of the family's own label.
func (o *Options) labelPairs(f *family, id probe.LinkID, own string) []*dto.LabelPair {
	linkValues := []string{ // in the order of linkLabels
		o.Node, o.Group, id.SrcRail, id.Dst, id.DstGroup, id.DstRail, id.Probe, string(id.Kind), strconv.Itoa(id.Path),
	}
	names := f.labelNames()
	values := make([]string, len(names))
	room := make([]dto.LabelPair, len(names)) // one allocation for all pairs
	pairs := make([]*dto.LabelPair, len(names))
	for i, name := range names {
		value := own
		if name != f.label {
			value = linkValues[slices.Index(linkLabels, name)]
		}
		values[i] = LabelValue(value)
		room[i].Name, room[i].Value = &names[i], &values[i]
		pairs[i] = &room[i]
	}
	slices.SortFunc(pairs, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
	return pairs
}

// LabelValue returns text as the exporter's labels show it, for metrics that must
// join with them. Prometheus demands UTF-8, so any other byte is spelt out, as
// in \xff, which keeps different names different.
func LabelValue(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var valid strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&valid, `\x%02x`, text[0])
		} else {
			valid.WriteRune(r)
		}
		text = text[size:]
	}
	return valid.String()
}

// sample is one series in one scrape. Unlike client_golang's constant metrics,
// samples can share their labels, which are most of a scrape's memory.
type sample struct {
	desc    *prometheus.Desc
	labels  []*dto.LabelPair
	metric  prometheus.Metric // if nil, the sample is the value
	value   float64
	counter bool
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) (err error) {
	switch {
	case s.metric != nil:
		err = s.metric.Write(out)
	case s.counter:
		out.Counter = &dto.Counter{Value: &s.value}
	default:
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	out.Label = s.labels
	return err
}

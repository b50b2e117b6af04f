package exporter

import "slices"

// Options configure an [Exporter]. The zero value is usable.
type Options struct {
	// Node and Group are the values of the labels src and src_group.
	Node, Group string
	Histograms  HistogramForms
	// RailScope makes all the peers of a rail share histograms and counters by reason.
	RailScope bool

	// The upper bounds of classic histograms; none selects the defaults.
	LatencyBuckets   []float64 // seconds
	BandwidthBuckets []float64 // bytes a second
	CMBuckets        []float64 // seconds, for a whole connection and for each step
}

// HistogramForms says in which of Prometheus's two forms histograms are exported.
type HistogramForms int

// The choices of forms.
const (
	NativeAndClassic HistogramForms = iota
	ClassicOnly
	NativeOnly
)

// sortBuckets copies the bounds and puts them in the rising order that a histogram needs.
func (o Options) sortBuckets() Options {
	for _, bounds := range []*[]float64{&o.LatencyBuckets, &o.BandwidthBuckets, &o.CMBuckets} {
		*bounds = slices.Compact(slices.Sorted(slices.Values(*bounds)))
	}
	return o
}

// buckets returns the bounds of a family's classic histograms, or nil if it has none.
func (o *Options) buckets(f *family) []float64 {
	var chosen []float64
	switch f {
	case latency:
		chosen = o.LatencyBuckets
	case bandwidth:
		chosen = o.BandwidthBuckets
	case cmSetup, cmStep:
		chosen = o.CMBuckets
	}
	switch {
	case o.Histograms == NativeOnly:
		return nil
	case len(chosen) > 0:
		return chosen
	default:
		return f.buckets
	}
}

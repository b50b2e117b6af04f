package plan

import "github.com/rdmaprobed/rdmaprobed/probe"

const (
	// defaultTransferRate, in bytes a second, is the fastest that the default transfer is long enough for.
	defaultTransferRate = 100e9 / 8
	// maxTransferScale gives perftest's depth of 128.
	maxTransferScale = 8
)

// transferScale is how many times the default transfer a spec is, in both bytes and depth, or 0.
func transferScale(spec probe.Spec) int {
	defaults := probe.Defaults(probe.Bandwidth, spec.Op)
	scale := spec.Depth / defaults.Depth
	if spec.Kind != probe.Bandwidth || spec.Depth != scale*defaults.Depth || spec.Bytes != int64(scale)*defaults.Bytes {
		return 0
	}
	return scale
}

// scaledTransfer keeps the default transfer about as long on a faster rail, at the same share of its rate.
func scaledTransfer(spec probe.Spec, bytesPerSecond float64) probe.Spec {
	if transferScale(spec) == 1 {
		scale := int(min(max(bytesPerSecond/defaultTransferRate, 1), maxTransferScale))
		spec.Bytes *= int64(scale)
		spec.Depth *= scale
	}
	return spec
}

// Unscaled undoes what a rail's rate did to a transfer, so that a port that
// comes back slower is still compared with its past.
func Unscaled(spec probe.Spec) probe.Spec {
	if scale := transferScale(spec); scale > 1 {
		spec.Bytes /= int64(scale)
		spec.Depth /= scale
	}
	return spec
}

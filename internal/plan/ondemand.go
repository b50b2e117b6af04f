package plan

import (
	"errors"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// OnDemand turns the flags of the probe command into its probes. Unless told otherwise, a
// latency probe takes as many samples as make a fair histogram in little time.
func OnDemand(cfg *config.Config, flags map[string]string, sweep bool) ([]config.Probe, error) {
	base, err := cfg.SpecFrom(flags)
	if err != nil {
		return nil, err
	}
	base.BuiltIn = flags["op"] == "" // no operation was asked for, so a send will do where it must
	base.ExactSize = sweep || flags["bytes"] != "" || flags["depth"] != ""
	sizes, bytesEach := []int{base.Spec.Size}, 32<<20
	if sweep {
		bytesEach = 4 << 20 // so that anybody's budget covers it
		if sizes, err = sweepSizes(base.Spec, flags); err != nil {
			return nil, err
		}
	}
	var probes []config.Probe
	for _, size := range sizes {
		p := base
		p.Spec.Size = size
		if p.Spec.Kind == probe.Bandwidth {
			p.Spec.Bytes = max(p.Spec.Bytes, int64(size))
		}
		if _, given := flags["samples"]; p.Spec.Kind == probe.Latency && !given {
			p.Spec.Samples = min(max(bytesEach/size, 3), 1000)
		}
		probes = append(probes, p)
	}
	return probes, nil
}

func sweepSizes(spec probe.Spec, flags map[string]string) ([]int, error) {
	if _, given := flags["size"]; given {
		return nil, errors.New("--sweep chooses the sizes; leave out --size")
	}
	if spec.Kind == probe.CM || spec.Op.Atomic() {
		return nil, errors.New("--sweep does not fit cm probes or atomics, which have one size; leave it out")
	}
	var sizes []int
	for size := 2; size <= 8<<20; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes, nil
}

package probe

import (
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// TimeSetups runs a cm probe once: it makes spec.Connections new connections at
// once, times each step, and closes them. The responder is then of no more use.
func (p *Port) TimeSetups(ctx context.Context, spec Spec, route Route, exchange Exchange) Result {
	offer, err := p.newOffer(spec, route)
	if err != nil {
		return Failed(spec, err)
	}
	if spec.Kind != CM {
		return Failed(spec, Errorf(Unsupported, "only a cm probe times connection setup; call Connect"))
	}
	var timing transport.Timing
	err = p.use(ctx, func(ctx context.Context) error {
		address, err := exchange(ctx, offer)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, offer.Spec.setupTimeout())
		defer cancel()
		needs := offer.Spec.connection(initiator, offer.route(initiator), p.runner.info)
		timing, err = p.endpoint.TimeSetups(ctx, needs, address)
		return err
	})

	result := Result{Attempts: spec.Connections, Samples: make([]time.Duration, spec.Connections)}
	if err != nil {
		result = Failed(spec, err)
	}
	for _, step := range timing {
		result.Steps = append(result.Steps, Step{Name: step.Name, Total: step.Total, Each: step.Each})
		for connection := range result.Samples {
			if !step.Teardown {
				result.Samples[connection] += step.Each[connection]
			}
		}
	}
	return result
}

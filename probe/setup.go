package probe

import (
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// AcceptSetups makes the responder's end of one run of a CM probe.
func (r *Runner) AcceptSetups(spec Spec, route transport.Route) (transport.Acceptor, error) {
	return r.endpoint.AcceptSetups(spec.connection(Responder, route, r.info))
}

// TimeSetups runs a CM probe against the acceptor at peer.
func (r *Runner) TimeSetups(ctx context.Context, spec Spec, route transport.Route, peer []byte) Result {
	ctx, cancel := context.WithTimeout(ctx, spec.SetupTimeout())
	defer cancel()

	timing, err := r.endpoint.TimeSetups(ctx, spec.connection(Initiator, route, r.info), peer)
	result := Result{Attempts: spec.Connections, Samples: make([]time.Duration, spec.Connections)}
	if err != nil {
		result = Failed(spec, ReasonOf(err), err.Error())
		result.FailedStep = transport.FailedStep(err)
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

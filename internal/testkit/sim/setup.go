package sim

import (
	"context"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

var (
	setupSteps = []string{
		"create_id", "bind", "resolve_addr", "resolve_route", "create_qp", "modify_init",
		"connect", "modify_rtr", "modify_rts", "establish",
	}
	teardownSteps = []string{"disconnect", "destroy"}
)

type acceptor struct{}

func (acceptor) Address() []byte { return nil }
func (acceptor) Close() error    { return nil }

// AcceptSetups implements [transport.Endpoint].
func (e *Endpoint) AcceptSetups(transport.Spec) (transport.Acceptor, error) { return acceptor{}, nil }

// TimeSetups implements [transport.Endpoint]. It has the steps of rdma_cm, and they do nothing.
func (e *Endpoint) TimeSetups(ctx context.Context, spec transport.Spec, _ []byte) (transport.Timing, error) {
	nothing := func(int) error { return nil }
	var stages []transport.Stage
	for i, names := range [][]string{setupSteps, teardownSteps} {
		for _, name := range names {
			stages = append(stages, transport.Stage{Name: name, Teardown: i == 1, Start: nothing})
		}
	}
	return transport.RunStages(ctx, spec.Lanes, stages)
}

package sim_test

import (
	"context"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// stingy gives a connection less than the loops believe it has.
type stingy struct {
	*sim.Endpoint
	trim func(*transport.Spec)
}

type overstated struct {
	transport.Conn
	asked transport.Spec
}

func (s stingy) NewConn(ctx context.Context, asked transport.Spec) (transport.Conn, error) {
	given := asked
	s.trim(&given)
	conn, err := s.Endpoint.NewConn(ctx, given)
	return overstated{conn, asked}, err
}

func (o overstated) Granted() transport.Granted {
	return transport.Granted{Sends: o.asked.Sends, Receives: o.asked.Receives}
}

func TestBreachOfTheContractFailsTheRunAndIsReported(t *testing.T) {
	for want, trim := range map[string]func(*transport.Spec){
		"more sends":    func(s *transport.Spec) { s.Sends-- },
		"more receives": func(s *transport.Spec) { s.Receives-- },
		"too long":      func(s *transport.Spec) { s.Chain-- },
		"larger":        func(s *transport.Spec) { s.Size-- },
		"not exist":     func(s *transport.Spec) { s.Lanes-- },
		"not asked for": func(s *transport.Spec) { s.Posts = transport.Read },
	} {
		var fabric sim.Fabric
		endpoint, err := fabric.Open()
		if err != nil {
			t.Fatal(err)
		}
		if transferSucceeds(t, stingy{endpoint, trim}) {
			t.Errorf("%s: the transfer succeeded", want)
		}
		if err := fabric.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// transferSucceeds runs a link that is connected to itself.
func transferSucceeds(t *testing.T, endpoint transport.Endpoint) bool {
	runner, err := probe.NewRunner(endpoint, func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	spec := probe.Defaults(probe.Bandwidth, probe.Write)
	spec.QPs, spec.Bidirectional = 2, true
	link, err := runner.Open(t.Context(), spec, probe.Initiator, transport.Route{})
	if err != nil {
		return false
	}
	defer link.Close()
	if err := link.Connect(t.Context(), link.Address()); err != nil {
		t.Fatal(err)
	}
	return link.Begin()(t.Context()).Reason == ""
}

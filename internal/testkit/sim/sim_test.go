package sim_test

import (
	"context"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/nopeer"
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
	transport.Register(t.Name(), func() (transport.Endpoint, error) { return endpoint, nil })
	port := testkit.Must(new(probe.Host).Open(probe.PortConfig{Transport: t.Name()}))
	defer port.Close()
	spec := probe.Defaults(probe.Bandwidth, probe.Write)
	spec.QPs, spec.Bidirectional = 2, true
	toItself := func(_ context.Context, offer probe.Offer) ([]byte, error) { return offer.Address, nil }
	link, err := port.Connect(t.Context(), spec, probe.Route{}, toItself)
	return err == nil && link.Transfer(t.Context(), nopeer.Peer{}).Reason == ""
}

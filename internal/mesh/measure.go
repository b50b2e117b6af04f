package mesh

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
)

// Request is what [Measure] measures.
type Request struct {
	Config     *config.Config
	Self, Peer config.Peer
	// Probes run one after another on each rail. There is at least one.
	Probes []config.Probe
	// Rail and DstRail are empty for every rail, and for the one that pairs with it.
	Rail, DstRail string
	Path          int
	Force         bool
	// Trace also lists the routers of each link.
	Trace bool
	// Progress, if set, is told a few times a second how far a measurement is, from 0 to 1.
	Progress func(m api.Measurement, done float64)

	machine   Host
	scheduled []api.PairLink // the local daemon's links to the peer
}

// Measure measures now, as a guest of a peer's daemon. It opens ports of its own,
// and asks a local daemon only for baselines. It returns the measurements
// that ended before ctx did, and as much of the next as was taken. An error is
// one line, and says why no more could be tried.
func Measure(ctx context.Context, request Request) ([]api.Measurement, error) {
	ports, err := host.New(ctx, config.Control{Host: request.Config.Control.Host})
	if err != nil {
		return nil, err
	}
	session, welcome, err := request.dial(ctx, request.Peer, ports.Address, request.Probes[0].Spec.Timeout)
	if err != nil {
		return nil, err
	}
	return request.measureOver(ctx, session, func(ctx context.Context) ([]api.Measurement, error) {
		if request.Force && !session.Privileged() {
			return nil, errors.New("--force is for operators; run it as root")
		}
		request.scheduled = request.scheduledLinks(ctx, ports.Address)
		machine := &LocalHost{Ports: ports, Log: zap.NewNop()}
		request.machine = machine
		local, err := request.openRails(machine)
		if err != nil {
			return nil, err
		}
		measurements, err := request.measureRails(ctx, machine, session, local, welcome.Rails.List)
		return measurements, errors.Join(err, local.close())
	})
}

// measureOver serves a session with the peer while measure runs, and then closes it.
func (r Request) measureOver(
	ctx context.Context, session *control.Session, measure func(context.Context) ([]api.Measurement, error),
) ([]api.Measurement, error) {
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	peerStopped := fmt.Errorf("the daemon on %s was stopped during the measurement; try again once it is back",
		r.Peer.Name)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer session.Close()
	serving.Go(func() { // this outlives ctx, so that the peer hears how an interrupted transfer ended
		_ = session.Serve(context.WithoutCancel(ctx), func(_ context.Context, r control.Request) control.Reply {
			if r.Goodbye != nil { // what follows would look like the fabric's failure
				interrupt(peerStopped)
			}
			return control.Reply{}
		})
	})
	measurements, err := measure(ctx)
	if errors.Is(context.Cause(ctx), peerStopped) {
		err = peerStopped
	}
	return measurements, err
}

func (r Request) dial(
	ctx context.Context, peer config.Peer, source netip.Addr, timeout time.Duration,
) (*control.Session, control.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	keyring, err := control.LoadKeyring(r.Config.Control.SecretFile)
	if err != nil {
		return nil, control.Welcome{}, err
	}
	addresses, err := control.Resolve(ctx, peer.Host)
	if err != nil {
		return nil, control.Welcome{}, err
	}
	dialer := control.Dialer{Hello: guestHello(r.Self.Name), Source: source, Operator: true, Keyring: keyring}
	if r.Self.Host != "" && keyring == nil && !source.IsValid() {
		dialer.Listed, _ = control.Resolve(ctx, r.Self.Host) // without them the kernel chooses
	}
	session, welcome, err := dialer.Dial(ctx, addresses, peer.Port)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		err = fmt.Errorf("%w; start rdmaprobed there", dialError(peer, err))
	case err != nil:
		err = fmt.Errorf("cannot reach the daemon on %s: %w", peer.Name, err)
	}
	return session, welcome, err
}

// openRails opens all of the node's rails, since their number decides how they pair.
func (r Request) openRails(host Host) (wantedRails, error) {
	local := findRails(host, r.Config, r.Self.Name, &railList{})
	local.open(host, &railList{})
	local.added = slices.DeleteFunc(local.added, func(rail openAttempt) bool {
		spare := rail.err != nil && local.discovered && rail.Name != r.Rail
		if spare { // it matters only if there is no other
			local.problem = rail.err
		}
		return spare
	})
	if len(local.added) == 0 {
		return local, local.problem
	}
	return local, nil
}

func (r Request) measureRails(
	ctx context.Context, host Host, session *control.Session, local wantedRails, remote []control.Rail,
) ([]api.Measurement, error) {
	var measurements []api.Measurement
	var slot uint64
	newHandle := func() control.Handle {
		slot++
		return control.Handle{Slot: slot, Serial: slot}
	}
	pairs, anyPaired := r.pairs(ctx, host, session, local, remote, newHandle), false
	for _, near := range local.added {
		far, paired := plan.FindRail(remote, plan.Partner(pairs, near.Name))
		if !paired || r.Rail != "" && r.Rail != near.Name {
			continue
		}
		anyPaired = true
		for _, configured := range r.Probes {
			if ctx.Err() != nil {
				return measurements, nil
			}
			if !(plan.Rail{Rail: near.Rail}).Runs(configured) {
				continue
			}
			measure := func() api.Measurement {
				return r.measure(ctx, near, configured, target{
					session: session, port: near.port, far: far, handle: newHandle(),
					flowLabel: plan.FlowLabel(r.Self.Name, near.Name, r.Peer.Name, far.Name, r.Path), force: r.Force,
				})
			}
			m := confirmSlow(measure)
			if m.Result.Attempts > 0 || ctx.Err() == nil {
				measurements = append(measurements, m)
			}
			if m.Result.Reason != "" { // larger sizes would only say so again
				break
			}
		}
	}
	if !anyPaired {
		return nil, r.explainUnpaired(local.added, remote)
	}
	return measurements, nil
}

func (r Request) explainUnpaired(local []openAttempt, remote []control.Rail) error {
	var here []string
	for _, rail := range local {
		here = append(here, rail.Name)
	}
	there := usedNames(remote)
	switch {
	case r.Rail != "" && !slices.Contains(here, r.Rail):
		return fmt.Errorf("--rail: this node has no rail %q; choose one of %q", r.Rail, here)
	case r.DstRail != "" && !slices.Contains(there, r.DstRail):
		return fmt.Errorf("--dst-rail: %s has no rail %q; choose one of %q", r.Peer.Name, r.DstRail, there)
	default:
		return fmt.Errorf("no rails pair: this node has %q and %s has %q; "+
			"choose two of one transport with --rail and --dst-rail", here, r.Peer.Name, there)
	}
}

// Package ondemand takes one measurement now, as a guest of a peer's daemon. It
// opens ports of its own, so a local daemon is neither needed nor touched.
package ondemand

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/initiator"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Request is what to measure.
type Request struct {
	Config     *config.Config
	Self, Peer config.Peer
	// Probes run one after another on each rail. There is at least one.
	Probes []config.Probe
	// Rail and DstRail are empty for every rail, and for the one that pairs with it.
	Rail, DstRail string
	Path          int
	Force         bool
	// Progress, if set, is told a few times a second how far a measurement is, from 0 to 1.
	Progress func(m api.Measurement, done float64)
}

// Run returns the measurements that ended before ctx did, and as much of the
// next as was taken. An error is one line, and says why no more could be tried.
func Run(ctx context.Context, request Request) ([]api.Measurement, error) {
	host, err := rails.NewHost(ctx, config.Control{Host: request.Config.Control.Host})
	if err != nil {
		return nil, err
	}
	session, welcome, err := request.dial(ctx, host.Source)
	if err != nil {
		return nil, err
	}
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	stopped := fmt.Errorf("the daemon on %s was stopped during the measurement; try again once it is back", request.Peer.Name)
	served := make(chan struct{})
	go func() { // outlives ctx, so that the peer hears how an interrupted transfer ended
		defer close(served)
		// A call that the end cuts short reports its cause.
		_ = session.Serve(context.WithoutCancel(ctx), func(_ context.Context, heard control.Request) control.Reply {
			if heard.Goodbye != nil { // what follows would look like the fabric's failure
				interrupt(stopped)
			}
			return control.Reply{}
		})
	}()
	defer func() { session.Close(); <-served }()
	if request.Force && !session.Privileged() {
		return nil, errors.New("--force is for operators; run it as root")
	}

	local, err := request.openRails(ctx, host)
	var measurements []api.Measurement
	if err == nil {
		measurements, err = request.measureRails(ctx, session, local, welcome.Rails.List)
	}
	if errors.Is(context.Cause(ctx), stopped) {
		err = stopped
	}
	for _, rail := range local {
		if rail.port != nil {
			err = errors.Join(err, rail.port.Close())
		}
	}
	return measurements, err
}

func (r Request) dial(ctx context.Context, source netip.Addr) (*control.Session, control.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Probes[0].Spec.Timeout)
	defer cancel()
	keyring, err := control.LoadKeyring(r.Config.Control.SecretFile)
	if err != nil {
		return nil, control.Welcome{}, err
	}
	addresses, err := control.Resolve(ctx, r.Peer.Host)
	if err != nil {
		return nil, control.Welcome{}, err
	}
	dialer := control.Dialer{Hello: control.Hello{Node: r.Self.Name, Instance: rand.Text(), Guest: true}, Source: source, Operator: true, Keyring: keyring}
	session, welcome, err := dialer.Dial(ctx, addresses, r.Peer.Port)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		err = fmt.Errorf("no daemon listens on port %d of %s; start rdmaprobed there", r.Peer.Port, r.Peer.Host)
	case err != nil:
		err = fmt.Errorf("cannot reach the daemon on %s: %w", r.Peer.Name, err)
	}
	return session, welcome, err
}

// localRail is open, or down for a cause.
type localRail struct {
	config.Rail
	port  *rails.Port
	cause error
}

// openRails opens all of the node's rails, since their number decides how they pair.
func (r Request) openRails(ctx context.Context, host *rails.Host) ([]localRail, error) {
	configs, problem := r.Config.RailsOf(r.Self.Name)
	discovered := len(r.Config.Rails) == 0
	if discovered {
		configs, problem = host.Discover()
	}
	var opened []localRail
	for _, rc := range configs {
		rail := localRail{Rail: rc}
		endpoint, err := host.Open(rc)
		if err == nil {
			rail.port, err = rails.Start(context.WithoutCancel(ctx), endpoint, func(error) {}) // the daemon logs it
		}
		if rail.cause = err; err != nil && discovered && rc.Name != r.Rail {
			problem = err // a spare port matters only if there is no other
			continue
		}
		opened = append(opened, rail)
	}
	if len(opened) == 0 {
		return nil, problem
	}
	return opened, nil
}

func (r Request) measureRails(ctx context.Context, session *control.Session, local []localRail, remote []control.Rail) ([]api.Measurement, error) {
	var measurements []api.Measurement
	var slot uint64
	for _, near := range local {
		far, paired := r.partner(near.Rail, len(local), remote)
		if !paired {
			continue
		}
		for _, configured := range r.Probes {
			if ctx.Err() != nil {
				return measurements, nil
			}
			slot++
			m := r.measure(ctx, near, configured, initiator.Target{
				Session: session, Port: near.port, Rail: far, Handle: control.Handle{Slot: slot, Serial: slot},
				FlowLabel: plan.FlowLabel(r.Self.Name, near.Name, r.Peer.Name, far.Name, r.Path),
			})
			if m.Result.Attempts > 0 || ctx.Err() == nil {
				measurements = append(measurements, m)
			}
			if m.Result.Reason != "" { // larger sizes would only say so again
				break
			}
		}
	}
	if slot == 0 {
		return nil, r.unpaired(local, remote)
	}
	return measurements, nil
}

func (r Request) partner(near config.Rail, localCount int, remote []control.Rail) (control.Rail, bool) {
	switch {
	case r.Rail != "" && r.Rail != near.Name:
	case r.DstRail == "":
		return plan.Partner(near, localCount, remote)
	default:
		if i := slices.IndexFunc(remote, func(far control.Rail) bool { return far.Name == r.DstRail && far.Transport == near.Transport }); i >= 0 {
			return remote[i], true
		}
	}
	return control.Rail{}, false
}

func (r Request) unpaired(local []localRail, remote []control.Rail) error {
	var here, there []string
	for _, rail := range local {
		here = append(here, rail.Name)
	}
	for _, rail := range remote {
		if !rail.Unused {
			there = append(there, rail.Name)
		}
	}
	if r.Rail != "" && !slices.Contains(here, r.Rail) {
		return fmt.Errorf("--rail: this node has no rail %q; choose one of %q", r.Rail, here)
	}
	if r.DstRail != "" && !slices.Contains(there, r.DstRail) {
		return fmt.Errorf("--dst-rail: %s has no rail %q; choose one of %q", r.Peer.Name, r.DstRail, there)
	}
	return fmt.Errorf("no rails pair: this node has %q and %s has %q; choose two of one transport with --rail and --dst-rail", here, r.Peer.Name, there)
}

// Probes turns flags into the probes of one request. Unless told otherwise, a
// latency probe takes as many samples as make a fair histogram in little time.
func Probes(cfg *config.Config, flags map[string]string, sweep bool) ([]config.Probe, error) {
	base, err := cfg.SpecFrom(flags)
	if err != nil {
		return nil, err
	}
	base.BuiltIn = flags["op"] == "" // no operation was asked for, so a send will do where it must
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
	if spec.Kind == probe.CM || spec.Op == probe.FetchAdd || spec.Op == probe.CmpSwap {
		return nil, errors.New("--sweep does not fit cm probes or atomics, which have one size; leave it out")
	}
	var sizes []int
	for size := 2; size <= 8<<20; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes, nil
}

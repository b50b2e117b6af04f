package mesh

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// survey is what an operator's survey holds of this node. It lapses with that operator's connection.
type survey struct {
	owner *client
	// partner is the instance of the guest that has the owner's authority.
	partner   string
	measuring bool
}

var errNotInSurvey = probe.Errorf(probe.Unsupported, "no survey of this caller has begun")

// isPartner needs the lock.
func (s *survey) isPartner(c *client) bool {
	return s.partner != "" && s.partner == c.instance && s.owner.session != nil
}

// joinSurvey describes the rails and what a survey runs on them. An open busy episode marks a rail that jobs load.
func (r *responder) joinSurvey(ctx context.Context, c *client) (*api.Report, error) {
	var err error
	r.locked(func() {
		switch owner := r.survey.owner; {
		case !c.oneOff || !c.privileged:
			err = probe.Errorf(probe.Budget, "a survey is for operators; run it as root")
		case r.survey.measuring, owner != nil && owner.session != nil:
			err = probe.Errorf(probe.Busy, "it is in a survey from %s; wait for that to end", owner.peer)
		default:
			r.survey = survey{owner: c}
		}
	})
	if err != nil {
		return nil, err
	}
	var report *api.Report
	r.prober.call(func() { report = r.prober.surveyLayout() })
	if report == nil {
		return nil, errStopping
	}
	for _, rail := range r.rails.list.Load().rails {
		if rail.port != nil && r.isLoaded(ctx, rail) {
			report.Episodes = append(report.Episodes, api.Episode{Subject: api.Subject{Rail: rail.Name}, State: api.Busy})
		}
	}
	return report, nil
}

// isLoaded looks several times, since a scheduled transfer loads a port for a moment.
func (r *responder) isLoaded(ctx context.Context, rail rail) bool {
	const looks = 6
	for range looks {
		if rail.arbiter.currentLimits().checkIdle(ctx, rail.port) == nil {
			return false
		}
	}
	return true
}

// surveyLayout has the bundles of a survey's probes, and no peers.
func (p *prober) surveyLayout() *api.Report {
	layout := p.layout()
	layout.Peers, layout.Bundles = []api.Peer{}, []api.Bundle{}
	probes := surveyProbes(p.settings.Load().Config)
	for i := range layout.Rails {
		layout.Rails[i].Traces = api.Traces{}
		r := p.rails[i]
		for _, configured := range probes {
			if spec := r.Spec(configured); r.Runs(configured) {
				layout.Bundles = append(layout.Bundles, api.Bundle{
					Rail: r.Name, Probe: configured.Name, Kind: spec.Kind, Size: spec.Size, Paths: 1,
					Settings: settingsID(spec), Method: r.method(spec),
				})
			}
		}
	}
	return layout
}

// surveyProbes are the scheduled ones, so that their levels compare with the daemon's. A transfer is always among them.
func surveyProbes(cfg *config.Config) []config.Probe {
	probes := slices.DeleteFunc(slices.Clone(cfg.Probes), func(p config.Probe) bool {
		return p.Spec.Kind == probe.CM || p.CrossRail
	})
	if slices.ContainsFunc(probes, func(p config.Probe) bool { return p.Spec.Kind == probe.Bandwidth && len(p.Rails) == 0 }) {
		return probes
	}
	transfer, err := cfg.SpecFrom(map[string]string{"kind": string(probe.Bandwidth)})
	if err != nil { // the config's defaults fit no transfer, which leaves the ports untested
		return probes
	}
	transfer.Name, transfer.BuiltIn = "survey", true
	return append(probes, transfer)
}

func (r *responder) dialListed(
	ctx context.Context, peer config.Peer, hello control.Hello,
) (*control.Session, control.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, control.HandshakeTimeout)
	defer cancel()
	addresses, err := r.directory.cached(ctx, peer)
	if err != nil {
		return nil, control.Welcome{}, dialError(peer, err)
	}
	session, welcome, err := r.dialNamed(ctx, r.dialer(hello), peer, addresses)
	if err != nil {
		return nil, welcome, dialError(peer, err)
	}
	return session, welcome, nil
}

func (r *responder) expectPartner(c *client, instance string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.survey.owner != c {
		return errNotInSurvey
	}
	r.survey.partner = instance
	return nil
}

// measureForSurvey runs the survey's probes to a listed peer, on each rail in turn.
func (r *responder) measureForSurvey(ctx context.Context, c *client, order control.Measure) ([]api.Reading, error) {
	var err error
	r.locked(func() {
		switch {
		case r.survey.owner != c:
			err = errNotInSurvey
		case r.survey.measuring:
			err = probe.Errorf(probe.Busy, "it is still measuring for this survey")
		default:
			r.survey.measuring = true
		}
	})
	if err != nil {
		return nil, err
	}
	defer r.locked(func() { r.survey.measuring = false })
	ctx, cancel := context.WithTimeout(ctx, surveyMeasureTimeout)
	defer cancel()

	s := r.settings.Load()
	i, listed := s.PeerFinder()(order.Peer)
	if !listed {
		return nil, probe.Errorf(probe.NotListed, "it does not list %.80q; give all nodes the same peers", order.Peer)
	}
	request := Request{Config: s.Config, Self: s.self, Peer: s.Peers[i], Probes: surveyProbes(s.Config), Force: order.Force}
	for i := range request.Probes {
		lengthen(&request.Probes[i].Spec)
	}
	session, welcome, err := r.dialListed(ctx, request.Peer, control.Hello{Node: r.name, Instance: order.Instance, Guest: true})
	if err != nil {
		return nil, err
	}
	measurements, err := request.measureOver(ctx, session, func(ctx context.Context) ([]api.Measurement, error) {
		return request.measureRails(ctx, r.rails.host, session, r.sharedRails(), welcome.Rails.List)
	})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, probe.Errorf(probe.Unsupported, "%w", err)
	}
	readings := make([]api.Reading, len(measurements))
	for i, m := range measurements {
		readings[i] = api.Reading{
			Subject: api.Subject{Peer: request.Peer.Name, Rail: m.SrcRail, PeerRail: m.DstRail, Probe: m.Probe},
			Reason:  m.Result.Reason, Detail: format.Shorten(m.Result.Detail, maxReadingDetail),
		}
		if m.Result.Reason == "" {
			readings[i].Level = levelOf(&m.Result)
		}
	}
	return readings, nil
}

// maxReadingDetail keeps the readings of many rails within a control frame.
const maxReadingDetail = 200

// lengthen gives a latency probe enough samples to warm a new link up.
func lengthen(spec *probe.Spec) {
	const samples, bytes = 20, 1 << 20
	if spec.Kind == probe.Latency {
		spec.Samples = max(spec.Samples, min(samples, bytes/max(spec.Size, 1)))
	}
}

// sharedRails lends the daemon's own ports to a measurement. They must not be closed.
func (r *responder) sharedRails() (shared wantedRails) {
	for _, rail := range r.rails.list.Load().rails {
		attempt := openAttempt{Rail: rail.Rail.Rail, err: errors.New(rail.detail)}
		if rail.port != nil {
			attempt.port, attempt.err = sharedPort{rail.port, rail.arbiter, r.clock}, nil
		}
		if !rail.spare {
			shared.added = append(shared.added, attempt)
		}
		shared.discovered = rail.discovered
	}
	return shared
}

// sharedPort keeps a survey's links within the rail's limits, and its transfers apart from the schedule's.
type sharedPort struct {
	Port
	arbiter *arbiter
	clock   Clock
}

// Totals has none, since the prober alone may read them.
func (sharedPort) Totals() host.Totals { return host.Totals{} }

func (p sharedPort) Connect(ctx context.Context, spec probe.Spec, route probe.Route, via probe.Exchange) (Link, error) {
	release, err := p.arbiter.lease(spec, "")
	if err != nil {
		return nil, err
	}
	link, err := p.Port.Connect(ctx, spec, route, via)
	if err != nil {
		release()
		return nil, err
	}
	return sharedLink{link, p, spec, release}, nil
}

type sharedLink struct {
	Link
	port    sharedPort
	spec    probe.Spec
	release func()
}

func (l sharedLink) Transfer(ctx context.Context, peer probe.TransferPeer) probe.Result {
	arbiter, clock := l.port.arbiter, l.port.clock
	if !arbiter.beginOperators(clock.Now()) {
		return probe.Failed(l.spec, probe.Errorf(probe.Busy, "another transfer has %s", arbiter.currentLimits().name))
	}
	defer func() { arbiter.endOwn(clock.Now(), 0) }()
	if t, isTarget := peer.(target); isTarget {
		t.admitted = func() { arbiter.holdLatency(clock.Now(), l.spec, operator) }
		peer = t
	}
	return l.Link.Transfer(ctx, peer)
}

func (l sharedLink) Close() error {
	defer l.release()
	return l.Link.Close()
}

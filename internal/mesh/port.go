package mesh

import (
	"context"
	"net/netip"
	"os"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// The interfaces here are package probe's types, as far as the mesh uses them.
// Tests give the mesh ports that work in virtual time.

// Host is the machine's ports.
type Host interface {
	// Discover returns the rails of a config that names none.
	Discover() ([]config.Rail, error)
	// InterfacesOf is [host.InterfacesOf] for a discovered rail.
	InterfacesOf(config.Rail) []string
	// Names is [host.Names.Read].
	Names() []string
	Open(config.Rail) (Port, error)
	// Pressure is [host.Pressure.Read].
	Pressure() (waiting, stolen float32)
	// Path is [host.Network.Path].
	Path(from, to netip.Addr) (control.Path, error)
	// InterfacesWith is [host.Network.InterfacesWith].
	InterfacesWith(mac string) []string
	// ReadNIC may hang.
	ReadNIC(probe.PortInfo) NICReading
	// Neighbours is [host.Neighbours].
	Neighbours(context.Context) (map[string]config.SwitchPort, error)
	// Trace is [host.Trace].
	Trace(ctx context.Context, route probe.Route, dscp int) ([]netip.Addr, error)
}

// Port is a [probe.Port] with its traffic meter.
type Port interface {
	Info() probe.PortInfo
	Context() context.Context
	Counters() map[string]uint64
	// Load measures the bytes a second that the port carries, which takes a moment.
	Load(context.Context) float64
	// Totals reads the port's counters, which may hang. One goroutine at a time calls it.
	Totals() host.Totals
	// InSoftware reports whether the host's CPUs move its packets.
	InSoftware() bool
	Connect(context.Context, probe.Spec, probe.Route, probe.Exchange) (Link, error)
	Accept(context.Context, probe.Offer) (Responder, error)
	TimeSetups(context.Context, probe.Spec, probe.Route, probe.Exchange) probe.Result
	// Start is called by one goroutine at a time.
	Start([]Job)
	Close() error
}

// Link is a [probe.Link].
type Link interface {
	Run(context.Context) probe.Result
	Transfer(context.Context, probe.TransferPeer) probe.Result
	Progress() int64
	Inline() int
	PathMTU() int
	Retransmissions() (count int, known bool)
	Close() error
}

// Responder is a [probe.Responder].
type Responder interface {
	probe.TransferPeer
	Address() []byte
	Close() error
}

// Job is a [probe.Job].
type Job struct {
	Link Link
	Done func(*probe.Result)
}

// LocalHost is the [Host] of this machine's real ports.
type LocalHost struct {
	Ports *probe.Host
	Log   *zap.Logger

	host.Network
	pressure host.Pressure
	names    host.Names
	signs    host.SignReader
}

// Names implements [Host].
func (h *LocalHost) Names() []string { return h.names.Read() }

// Pressure implements [Host].
func (h *LocalHost) Pressure() (waiting, stolen float32) { return h.pressure.Read() }

// ReadNIC implements [Host].
func (h *LocalHost) ReadNIC(info probe.PortInfo) NICReading {
	sysfs := os.DirFS("/sys")
	return NICReading{host.DescribeNIC(sysfs, info), host.Cabled(sysfs, info.Interface), h.signs.Read(sysfs, info)}
}

// Neighbours implements [Host].
func (*LocalHost) Neighbours(ctx context.Context) (map[string]config.SwitchPort, error) {
	return host.Neighbours(ctx)
}

// Trace implements [Host].
func (*LocalHost) Trace(ctx context.Context, route probe.Route, dscp int) ([]netip.Addr, error) {
	return host.Trace(ctx, route, dscp)
}

// Discover implements [Host].
func (h *LocalHost) Discover() ([]config.Rail, error) { return host.Discover(h.Ports) }

// InterfacesOf implements [Host].
func (*LocalHost) InterfacesOf(rail config.Rail) []string {
	return host.InterfacesOf(os.DirFS("/sys"), rail.Device, rail.Port)
}

// Open implements [Host].
func (h *LocalHost) Open(rail config.Rail) (Port, error) {
	port, err := h.Ports.Open(rail.PortConfig)
	if err != nil {
		return nil, err
	}
	sysfs := os.DirFS("/sys")
	meter := host.NewMeter(sysfs, port.Info(), func(err error) {
		h.Log.Warn("cannot read a port's traffic counters, so transfers may not yield to jobs",
			zap.String("rail", rail.Name), zap.Error(err))
	})
	if cause := host.UncountedTraffic(sysfs, port.Info().Device, port.Info().Port); cause != "" {
		h.Log.Warn("transfers cannot yield to every job on a rail", zap.String("rail", rail.Name), zap.String("cause", cause))
	}
	inSoftware := port.Info().Device == "" || host.InSoftware(sysfs, port.Info().Device)
	return &localPort{Port: port, Meter: meter, inSoftware: inSoftware}, nil
}

type localPort struct {
	*probe.Port
	*host.Meter
	inSoftware bool
	jobs       []probe.Job // reused by each Start
}

func (p *localPort) InSoftware() bool { return p.inSoftware }

func (p *localPort) Connect(ctx context.Context, spec probe.Spec, route probe.Route, via probe.Exchange) (Link, error) {
	link, err := p.Port.Connect(ctx, spec, route, via)
	if err != nil {
		return nil, err
	}
	return link, nil
}

func (p *localPort) Accept(ctx context.Context, offer probe.Offer) (Responder, error) {
	responder, err := p.Port.Accept(ctx, offer)
	if err != nil {
		return nil, err
	}
	return responder, nil
}

func (p *localPort) Start(jobs []Job) {
	p.jobs = p.jobs[:0]
	for _, job := range jobs {
		p.jobs = append(p.jobs, probe.Job{Link: job.Link.(*probe.Link), Done: job.Done})
	}
	p.Port.Start(p.jobs...)
	clear(p.jobs)
}

package rc

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/netip"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

const (
	// A responder that has run out of receives gets about 30 ms to post more.
	rnrTimer   = 18 // 5.12 ms
	rnrRetries = 6  // 7 would be for ever
	hopLimit   = 64
	maxReads   = 255 // the attribute is one byte
	psnMask    = 1<<24 - 1
)

// address is what one end tells the other over control.
type address struct {
	MTU     int `json:"mtu"`
	ReadsIn int `json:"reads_in"`

	// For an exchange.
	QueuePairs []uint32   `json:"qpns,omitempty"`
	PSN        uint32     `json:"psn"`
	LID        uint16     `json:"lid,omitempty"`
	PKey       uint16     `json:"pkey,omitempty"`
	GID        netip.Addr `json:"gid,omitzero"`
	NeedsGRH   bool       `json:"grh,omitempty"`

	// For rdma_cm, from the responder.
	Port  uint16          `json:"port,omitempty"`
	Token transport.Token `json:"token,omitzero"`

	// Confirms says that this end confirms its deliveries with reads, and allows the
	// other end's. Older daemons do neither.
	Confirms bool `json:"confirms,omitempty"`

	// Only if the other end may reach this one's memory.
	Source uint64 `json:"source,omitempty"`
	Sink   uint64 `json:"sink,omitempty"`
	Key    uint32 `json:"rkey,omitempty"`
}

// pairs are the queue pairs of one end of a connection, one for each lane, and
// their rdma_cm IDs if they have any.
type pairs struct {
	endpoint  *endpoint
	spec      transport.Spec
	domain    *verbs.Domain
	capacity  verbs.Capacity
	source    source // zero on InfiniBand without IPoIB
	pkeyIndex int

	own      address // MTU and ReadsIn are lowered to what was agreed
	readsOut int

	qps      []*verbs.QueuePair
	ids      []*cm.ID
	channel  *cm.Channel // of an initiator's IDs
	listener *listener   // of a responder's
}

// newPairs looks up the port's addresses afresh, and makes no queue pair yet.
func (e *endpoint) newPairs(spec transport.Spec) (*pairs, error) {
	facts, now, err := e.readPort(e.facts.port.Number, e.facts.interfaces)
	if err != nil {
		return nil, err
	}
	return e.pairsOn(facts.port, now, spec)
}

func (e *endpoint) pairsOn(port verbs.Port, now attachment, spec transport.Spec) (*pairs, error) {
	if spec.Connect == transport.ConnectCM && e.noCM != nil {
		return nil, e.noCM
	}
	source, found := now.source(spec.Local)
	switch {
	case spec.Connect != transport.ConnectCM && (spec.Connect != transport.ConnectExchange || e.device.IWARP):
		return nil, transport.ErrUnsupported.Because("%s cannot connect by %q", e.device.Name, spec.Connect)
	case found:
	case !port.InfiniBand:
		return nil, transport.ErrNoCommonAddress
	case spec.Connect == transport.ConnectCM:
		return nil, transport.ErrUnsupported.Because("rdma_cm needs IPoIB addresses of one family at both ends")
	default:
		source.gid = now.gid
	}

	depth := cmp.Or(spec.ReadDepth, maxReads)
	return &pairs{
		endpoint: e, spec: spec, domain: e.domain, source: source, pkeyIndex: now.pkeyIndex,
		capacity: capacityFor(spec, e.device.IWARP),
		own: address{
			MTU: now.mtu, ReadsIn: min(depth, e.device.Limits.ReadsIn),
			PSN: rand.Uint32() & psnMask, LID: now.lid, PKey: now.pkey, GID: source.gid.Value,
			NeedsGRH: !port.InfiniBand || port.NeedsGRH,
			Confirms: confirms(spec, e.device.IWARP),
		},
		readsOut: min(depth, e.device.Limits.ReadsOut),
		qps:      make([]*verbs.QueuePair, spec.Lanes),
		ids:      make([]*cm.ID, spec.Lanes),
	}, nil
}

// capacityFor is what each of a connection's queue pairs asks of the device.
func capacityFor(spec transport.Spec, iwarp bool) verbs.Capacity {
	sends := spec.Sends * requestsPerMessage(spec, iwarp)
	return verbs.Capacity{Sends: sends, Receives: spec.Receives, Inline: spec.Inline}
}

// confirms reports whether this end follows its writes, and the sends of a
// transfer, with a read. On iWARP only that shows that they have arrived.
func confirms(spec transport.Spec, iwarp bool) bool {
	return iwarp && spec.Posts&(transport.Write|transport.Send) != 0
}

// confirmSize is the length of that read. An empty read needs no key, so any peer
// answers it. But siw mishandles one that arrives while it is sending, so a
// bidirectional transfer reads a byte.
func confirmSize(spec transport.Spec, iwarp bool) int {
	if confirms(spec, iwarp) && spec.Bidirectional {
		return 1
	}
	return 0
}

// served is what the other end does to this one's memory.
func served(spec transport.Spec, iwarp bool) transport.Ops {
	if confirmSize(spec, iwarp) > 0 {
		return spec.Serves | transport.Read
	}
	return spec.Serves
}

// requestsPerMessage is the most entries of the send queue that one message takes.
func requestsPerMessage(spec transport.Spec, iwarp bool) int {
	if confirms(spec, iwarp) {
		return 2
	}
	return 1
}

// agree lowers this end's settings to what the other end can take.
func (p *pairs) agree(peer address) error {
	if mtu := peer.MTU; mtu < 256 || mtu > 4096 || mtu&(mtu-1) != 0 || peer.ReadsIn < 0 {
		return transport.ErrRejected.Because("the peer offers an MTU of %d and a read depth of %d", mtu, peer.ReadsIn)
	}
	if !samePartition(p.own.PKey, peer.PKey) {
		return transport.ErrUnreachable.Because("the two ports use partitions %#04x and %#04x; set pkey",
			p.own.PKey, peer.PKey)
	}
	if p.own.PKey != 0 && (p.own.PKey|peer.PKey)&fullMember == 0 {
		return transport.ErrUnreachable.Because("both ports are limited members of partition %#04x, "+
			"and so cannot talk; set pkey to another, or have the subnet manager make one a full member", p.own.PKey)
	}
	// Only virtual ports share a LID, and they need a global header.
	if p.own.LID != 0 && p.own.LID == peer.LID && p.own.GID != peer.GID && !p.own.NeedsGRH && !peer.NeedsGRH {
		return transport.ErrUnsupported.Because("both ports have LID %d, so they are on two InfiniBand subnets; "+
			"if they do not lead to other nodes, name them in discovery.exclude", peer.LID)
	}
	p.own.MTU = min(p.own.MTU, peer.MTU)
	p.readsOut = min(p.readsOut, peer.ReadsIn)
	if confirms(p.spec, p.endpoint.device.IWARP) && p.readsOut == 0 {
		return transport.ErrUnsupported.Because("on iWARP only an RDMA read shows that a message has arrived, " +
			"and the two devices allow none")
	}
	if confirmSize(p.spec, p.endpoint.device.IWARP) > 0 && !p.spec.Posts.Has(transport.Read) && !peer.Confirms {
		return transport.ErrUnsupported.Because("the older of the two daemons cannot time a bidirectional " +
			"transfer on iWARP; upgrade it")
	}
	return nil
}

func remoteAccess(ops transport.Ops) verbs.Access {
	var access verbs.Access
	if ops.Has(transport.Write) {
		access |= verbs.RemoteWrite
	}
	if ops.Has(transport.Read) {
		access |= verbs.RemoteRead
	}
	if ops.Has(transport.Atomic) {
		access |= verbs.RemoteAtomic
	}
	return access
}

func (p *pairs) create(lane int) error {
	qp, err := p.domain.NewQueuePair(p.endpoint.cq, p.capacity)
	if err != nil {
		return explainShortage(err, (p.capacity.Sends+p.capacity.Receives)*queueEntryBytes)
	}
	p.qps[lane] = qp
	p.capacity = qp.Capacity
	return nil
}

func (p *pairs) initialize(lane int) error {
	access := remoteAccess(p.spec.Serves)
	if p.endpoint.device.IWARP {
		// This lets empty reads and their answers pass. Each region's own access still guards it.
		access |= verbs.RemoteRead | verbs.RemoteWrite
	}
	return p.qps[lane].Init(p.endpoint.facts.port.Number, p.pkeyIndex, access)
}

func (p *pairs) createAndInitialize(lane int) error {
	if err := p.create(lane); err != nil {
		return err
	}
	return p.initialize(lane)
}

// exchangedPath leads to one lane of the peer that sent its address over control.
func (p *pairs) exchangedPath(lane int, peer address) verbs.Path {
	path := verbs.Path{
		Port: p.endpoint.facts.port.Number, QueuePair: peer.QueuePairs[lane], PSN: peer.PSN, LID: peer.LID,
	}
	if p.own.NeedsGRH || peer.NeedsGRH {
		path.GID = peer.GID
		path.GIDIndex = p.source.gid.Index
		path.HopLimit = hopLimit
	}
	return p.withLinkSettings(path)
}

// withLinkSettings gives a path the link's MTU, class and flow label, however it was found.
func (p *pairs) withLinkSettings(path verbs.Path) verbs.Path {
	if path.MTU == 0 || path.MTU > p.own.MTU {
		path.MTU = p.own.MTU
	}
	if p.spec.ServiceLevel != 0 {
		path.ServiceLevel = p.spec.ServiceLevel
	}
	if p.spec.DSCP != 0 {
		path.TrafficClass = p.spec.DSCP << 2
	}
	path.FlowLabel = p.spec.FlowLabel
	return path
}

func (p *pairs) readyToReceive(lane int, path verbs.Path) error {
	return explainPath(p.qps[lane].ReadyToReceive(path, p.own.ReadsIn, rnrTimer))
}

func (p *pairs) readyToSend(lane int, psn uint32) error {
	err := p.qps[lane].ReadyToSend(verbs.Sending{
		PSN: psn, AckTimeout: p.spec.AckTimeout, Retries: p.spec.RetryCount,
		RNRRetries: rnrRetries, ReadsOut: p.readsOut,
	})
	if err == nil && p.spec.Posts|p.spec.Serves != 0 { // a timed setup sends nothing
		p.endpoint.bond.pin(p.qps[lane], p.spec.FlowLabel, lane)
	}
	return err
}

// exchange connects every lane to the queue pairs in the peer's address.
func (p *pairs) exchange(peer address) error {
	if len(peer.QueuePairs) != len(p.qps) {
		return transport.ErrRejected.Because("the peer offers %d queue pairs for %d", len(peer.QueuePairs), len(p.qps))
	}
	for lane := range p.qps {
		if err := p.readyToReceive(lane, p.exchangedPath(lane, peer)); err != nil {
			return err
		}
		if err := p.readyToSend(lane, p.own.PSN); err != nil {
			return err
		}
	}
	return nil
}

func (p *pairs) destroy(lane int) error {
	var errs []error
	if p.qps[lane] != nil {
		errs = append(errs, p.qps[lane].Close())
	}
	if p.ids[lane] != nil {
		errs = append(errs, p.ids[lane].Close())
	}
	p.qps[lane], p.ids[lane] = nil, nil
	return errors.Join(errs...)
}

func (p *pairs) Address() []byte { return transport.EncodeAddress(p.own) }

func (p *pairs) Close() error {
	if p.listener != nil {
		p.listener.remove(p)
	}
	var errs []error
	for lane := range p.qps {
		errs = append(errs, p.destroy(lane))
	}
	if p.channel != nil {
		errs = append(errs, p.channel.Close())
	}
	return errors.Join(errs...)
}

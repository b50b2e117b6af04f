// Package control is the protocol between peers: versioned, size-limited JSON
// messages over TCP. docs/reference/protocol.md describes it. Releases run side by side,
// so a field may be added but never renamed or given another meaning.
package control

import (
	"net/netip"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// The protocol versions that this release speaks.
const (
	Version    = 1
	MinVersion = 1
)

// envelope is one frame. A reply has the ID of its request; a request with ID 0 gets none.
type envelope struct {
	ID      uint64   `json:"id,omitempty"`
	Request *Request `json:"request,omitempty"`
	Reply   *Reply   `json:"reply,omitempty"`
}

// Request has one field set.
type Request struct {
	Hello *Hello    `json:"hello,omitempty"`
	Ping  *struct{} `json:"ping,omitempty"`
	// Running asks whether the daemon runs, and is not stopping.
	Running *struct{} `json:"running,omitempty"`
	Rails   *Rails    `json:"rails,omitempty"`
	Open    *Open     `json:"open,omitempty"`
	Close   *Handle   `json:"close,omitempty"`
	Keep    *Keep     `json:"keep,omitempty"`
	Admit   *Admit    `json:"admit,omitempty"`
	Finish  *Finish   `json:"finish,omitempty"`
	Goodbye *struct{} `json:"goodbye,omitempty"`

	Report  *ReportQuestion `json:"report,omitempty"`
	Pair    *PairQuestion   `json:"pair,omitempty"`
	Recheck *Recheck        `json:"doubt,omitempty"`
	Inspect *Inspect        `json:"inspect,omitempty"`
	Trace   *Handle         `json:"trace,omitempty"` // asks for the way back of that link
	// Starved is the error of a sender that is out of descriptors or memory, and may accept no question.
	Starved string `json:"starved,omitempty"`

	// Survey takes the node into an operator's survey, until the connection ends.
	Survey *struct{} `json:"survey,omitempty"`
	// Expect is the instance of a guest that is to have that operator's authority.
	Expect  string   `json:"expect,omitempty"`
	Measure *Measure `json:"measure,omitempty"`
}

// Reply has at most one field set.
type Reply struct {
	Refusal  *probe.Error `json:"refusal,omitempty"`
	Welcome  *Welcome     `json:"welcome,omitempty"`
	Address  []byte       `json:"address,omitempty"` // for Open
	Finished *Finished    `json:"finished,omitempty"`

	Report *api.Report `json:"report,omitempty"`
	Pair   *api.Pair   `json:"pair,omitempty"`

	Inspected *Inspected `json:"inspected,omitempty"`
	Traced    *Traced    `json:"traced,omitempty"`

	Readings []api.Reading `json:"readings,omitempty"` // for Measure
}

// Measure asks a node in a survey to probe a peer on every rail, as a guest with that instance.
type Measure struct {
	Peer     string `json:"peer"`
	Instance string `json:"instance"`
	Force    bool   `json:"force,omitempty"` // even on a busy port
}

// Traced is the routers that a link's packets pass, and why the list is incomplete if it is.
type Traced struct {
	Hops    []netip.Addr `json:"hops,omitempty"`
	Problem string       `json:"problem,omitempty"`
}

// Hello is the dialer's first request.
type Hello struct {
	Version    int    `json:"version"`
	MinVersion int    `json:"min_version"`
	Node       string `json:"node"`
	Instance   string `json:"instance"` // differs for every process
	// Guest marks a one-off measurement, whose links end with its connection.
	Guest bool `json:"guest,omitempty"`
}

// Welcome answers a Hello.
type Welcome struct {
	Version  int    `json:"version"`
	Node     string `json:"node"`
	Group    string `json:"group,omitempty"`
	Instance string `json:"instance"`
	Rails    Rails  `json:"rails"`
}

// Rails are a node's rails. It sends them again whenever they change.
type Rails struct {
	Revision uint64 `json:"revision"` // the highest is current
	List     []Rail `json:"list"`
}

// Rail describes one rail to a peer.
type Rail struct {
	Name      string `json:"name"`
	Transport string `json:"transport"`
	Up        bool   `json:"up"`
	// Spare marks a port that no config names and that has never been up.
	Spare bool `json:"unused,omitempty"`
	// Epoch changes when the rail is reopened, which ends its links.
	Epoch     uint64         `json:"epoch"`
	LinkLayer string         `json:"link_layer,omitempty"`
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	Detail    string         `json:"detail,omitempty"` // why it is down
	Interface string         `json:"interface,omitempty"`
	// GID is given for an InfiniBand port. Its prefix is the port's subnet.
	GID netip.Addr `json:"gid,omitzero"`
}

// Handle names a link within one process of the initiator. Opening a slot
// again, with a higher serial, closes what was in it.
type Handle struct {
	Slot   uint64 `json:"slot"`
	Serial uint64 `json:"serial"`
}

// Keep frees the links that were closed while control was down: all those up to
// Serial that are not in Slots.
type Keep struct {
	Slots  []uint64 `json:"slots"`
	Serial uint64   `json:"serial"`
}

// Open asks for the responder's end of a link, or of one run of a CM probe.
type Open struct {
	Handle
	Rail string `json:"rail"`
	probe.Offer
	// Needs names the features that a responder must have for the result to be true.
	// None is defined yet, so a responder refuses any.
	Needs []string `json:"needs,omitempty"`
}

// Admit asks to run one transfer now.
type Admit struct {
	Handle
	Seed  uint64 `json:"seed,omitempty,string"` // of a verified payload
	Force bool   `json:"force,omitempty"`       // even on a busy port
}

// Finish ends an admitted transfer.
type Finish struct {
	Handle
	Bytes  int64 `json:"bytes"`
	Failed bool  `json:"failed,omitempty"`
}

// Finished is what the responder saw of a transfer. The figures are of its own
// direction, in a bidirectional one.
type Finished struct {
	Reason         probe.Reason `json:"reason,omitempty"`
	Detail         string       `json:"detail,omitempty"`
	Bytes          int64        `json:"bytes,omitempty"`
	BytesPerSecond float64      `json:"bytes_per_second,omitempty"`
}

// Refuse is the reply to a request that failed with err. It is empty if err is nil.
func Refuse(err error) Reply { return Reply{Refusal: probe.AsError(err)} }

// Unhandled is the reply to a request that this release does not know.
func Unhandled() Reply {
	return Refuse(probe.Errorf(probe.Unsupported, "this release does not know that request; upgrade it"))
}

// PeerError makes an error of what a peer says, cut to length. A reason outside
// this release's fixed set must neither become a label nor raise an alarm.
func PeerError(reason probe.Reason, detail string) error {
	if !reason.Failure() && !reason.Skip() {
		reason = probe.Unsupported
	}
	return probe.Errorf(reason, "the peer says: %.1000s", detail)
}

func (r Reply) err() error {
	if r.Refusal == nil {
		return nil
	}
	return PeerError(r.Refusal.Reason, r.Refusal.Detail)
}

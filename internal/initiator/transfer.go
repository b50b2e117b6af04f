package initiator

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// farewell bounds the Finish of a transfer that was interrupted.
const farewell = 500 * time.Millisecond

// Transfer runs a bandwidth probe once, if the peer admits it. It calls
// admitted just before the first byte.
func (l *Link) Transfer(ctx context.Context, session *control.Session, force bool, admitted func()) probe.Result {
	l.inUse.Lock()
	defer l.inUse.Unlock()
	if ctx.Err() != nil { // the link may be closed already
		return probe.Result{}
	}

	seed := rand.Uint64()
	l.FillPayload(seed)
	if _, refusal := session.Call(ctx, control.Request{Admit: &control.Admit{Handle: l.handle, Seed: seed, Force: force}}); refusal != nil {
		if refusal.Reason == probe.NoControl { // it may yet be admitted, and would hold the peer's rail
			session.Notify(control.Request{Finish: &control.Finish{Handle: l.handle, Failed: true}})
		}
		return probe.Failed(l.spec, refusal.Reason, refusal.Detail)
	}
	admitted()
	l.Attend(true)
	defer l.Attend(false)
	result := *l.Begin()(ctx)

	finish := control.Finish{Handle: l.handle, Bytes: result.Bytes, Failed: result.Reason != "" || ctx.Err() != nil}
	if finish.Failed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
	}
	reply, refusal := session.Call(ctx, control.Request{Finish: &finish})
	switch {
	case finish.Failed, !l.spec.Verify && !l.spec.Bidirectional: // the peer has nothing to add
		return result
	case refusal != nil:
		return l.spoil(result, refusal.Reason, refusal.Detail)
	case reply.Finished == nil:
		return l.spoil(result, probe.Unsupported, "the peer did not report on the transfer")
	case reply.Finished.Reason != "":
		refusal = control.Relay(reply.Finished.Reason, reply.Finished.Detail)
		return l.spoil(result, refusal.Reason, refusal.Detail)
	case !l.PayloadIntact(seed):
		return l.spoil(result, probe.Corrupt, "the bytes that arrived here are not those that the peer sent")
	}
	if l.spec.Bidirectional {
		addReverse(&result, *reply.Finished, l.spec.Bytes)
	}
	return result
}

// spoil voids a transfer whose bytes did move, and so still count.
func (l *Link) spoil(result probe.Result, reason probe.Reason, detail string) probe.Result {
	spoiled := probe.Failed(l.spec, reason, detail)
	spoiled.Bytes = result.Bytes
	return spoiled
}

// addReverse sums the two directions, unless the rate of either was withheld.
// The bytes are charged to our budget, so the peer is believed only up to most.
func addReverse(result *probe.Result, reverse control.Finished, most int64) {
	result.Bytes += min(max(reverse.Bytes, 0), most)
	if result.BytesPerSecond == 0 || reverse.BytesPerSecond <= 0 {
		result.BytesPerSecond = 0
		return
	}
	result.BytesPerSecond += reverse.BytesPerSecond
}

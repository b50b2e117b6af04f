package probe

import (
	"context"
	"math/rand/v2"
)

// TransferPeer is the responder of a transfer. A [Responder] is one; if that is
// in another process, the caller provides a TransferPeer that carries the calls there.
type TransferPeer interface {
	// BeginTransfer returns once the responder is ready. An error cancels the transfer.
	BeginTransfer(ctx context.Context, seed uint64) error
	// EndTransfer follows every BeginTransfer that succeeded, even if ctx has
	// ended. bytes is what the initiator moved. The result has the figures of
	// the responder's own direction, or the reason for which the transfer is void.
	EndTransfer(ctx context.Context, bytes int64, failed bool) Result
}

var errNotBandwidth = Errorf(Unsupported, "only a bandwidth link has transfers")

// Transfer runs a bandwidth probe once. If ctx ends first, the result is of the
// bytes moved until then.
func (l *Link) Transfer(ctx context.Context, peer TransferPeer) Result {
	c := l.conn
	if c.spec.Kind != Bandwidth {
		return Failed(c.spec, errNotBandwidth)
	}
	seed := rand.Uint64()
	c.fillPayload(seed)
	if err := peer.BeginTransfer(ctx, seed); err != nil {
		return Failed(c.spec, err)
	}
	c.keepPolling(true)
	defer c.keepPolling(false)
	result := c.begin()(ctx)

	failed := result.Reason != "" || ctx.Err() != nil
	reverse := peer.EndTransfer(ctx, result.Bytes, failed)
	if failed || !c.spec.Verify && !c.spec.Bidirectional { // the peer has nothing to add
		return result
	}
	err := reverse.Err()
	if err == nil {
		c.awaitSends(ctx, reverse.Bytes)
		err = c.checkPayload(seed)
	}
	if err != nil {
		result.fail(c.spec, err) // the bytes did move, and so still count
	} else if c.spec.Bidirectional {
		addReverse(&result, reverse, c.spec.Bytes)
	}
	return result
}

// addReverse sums the two directions, unless the rate of either was withheld.
// The bytes may be charged to a budget, so the peer is believed only up to limit.
func addReverse(result *Result, reverse Result, limit int64) {
	result.Bytes += min(max(reverse.Bytes, 0), limit)
	if result.BytesPerSecond == 0 || reverse.BytesPerSecond <= 0 {
		result.BytesPerSecond = 0
		return
	}
	result.BytesPerSecond += reverse.BytesPerSecond
}

// BeginTransfer implements [TransferPeer].
func (r *Responder) BeginTransfer(_ context.Context, seed uint64) error {
	if r.conn == nil || r.conn.spec.Kind != Bandwidth {
		return errNotBandwidth
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaitReverse(context.Background(), true) // the last transfer may never have been ended
	r.seed = seed
	r.conn.fillPayload(seed)
	r.conn.keepPolling(true)
	if r.conn.spec.Bidirectional {
		r.reverse = r.conn.begin()
	}
	return nil
}

// EndTransfer implements [TransferPeer].
func (r *Responder) EndTransfer(ctx context.Context, bytes int64, failed bool) Result {
	if r.conn == nil {
		return Failed(Spec{}, errNotBandwidth)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.conn.keepPolling(false)
	result := r.awaitReverse(ctx, failed)
	if result.Reason != "" || failed {
		return result
	}
	r.conn.awaitSends(ctx, bytes)
	if err := r.conn.checkPayload(r.seed); err != nil {
		result.fail(r.conn.spec, err)
	}
	return result
}

// awaitReverse waits for this end's half of a bidirectional transfer, or stops it.
func (r *Responder) awaitReverse(ctx context.Context, stop bool) Result {
	wait := r.reverse
	if wait == nil {
		return Result{}
	}
	r.reverse = nil
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if stop {
		cancel()
	}
	return wait(ctx)
}

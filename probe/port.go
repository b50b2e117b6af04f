package probe

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Port is an open port, with the goroutine that runs its links.
type Port struct {
	endpoint transport.Endpoint
	runner   *runner
	ctx      context.Context
	cancel   context.CancelCauseFunc

	// inUse is read-locked by whatever uses the endpoint, so that Close can wait for it.
	inUse sync.RWMutex
	owned sync.Map // the keys are the io.Closers of the links and responders that are open
	once  sync.Once
}

var errPortClosed = errors.New("the port was closed")

// newPort owns the endpoint, even if it fails.
func newPort(endpoint transport.Endpoint) (*Port, error) {
	p := &Port{endpoint: endpoint}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	var err error
	if p.runner, err = newRunner(endpoint, p.cancel); err != nil {
		p.cancel(err)
		return nil, errors.Join(err, endpoint.Close())
	}
	go func() {
		_ = p.use(p.ctx, func(ctx context.Context) error { // fails only if the port has been closed
			p.cancel(endpoint.Watch(ctx))
			return nil
		})
	}()
	return p, nil
}

// Info describes the port as it was when it was opened.
func (p *Port) Info() PortInfo {
	info := p.runner.info
	return PortInfo{
		Provider: info.Provider, Device: info.Device, Port: info.Port, Interface: info.Interface,
		Addresses: slices.Clone(info.Addresses), GID: info.GID, GIDIndex: info.GIDIndex,
		GIDs: slices.Clone(info.GIDs), LID: info.LID,
		LinkLayer: info.LinkLayer, MTU: info.MTU, BytesPerSecond: info.BytesPerSecond, Connect: info.Connect,
		Multipath: info.Multipath, SendOnly: info.Ops == transport.Send, Polled: info.Polled,
	}
}

// Context ends when the port is closed or goes down, or when Info no longer
// holds, as after a change of address. [context.Cause] says which. The port then
// makes no more links; close it, so that its device can be removed, and open it again.
func (p *Port) Context() context.Context { return p.ctx }

// Counters returns the statistics that the port's library keeps, by the
// library's names. Only PSM2 keeps any. It touches no device.
func (p *Port) Counters() (counters map[string]uint64) {
	if counting, keeps := p.endpoint.(transport.Counting); keeps {
		_ = p.use(p.ctx, func(context.Context) error { // a port that has ended has none
			counters = counting.Counters()
			return nil
		})
	}
	return counters
}

// use calls work while the endpoint is open. Its context also ends with the port's.
func (p *Port) use(ctx context.Context, work func(context.Context) error) error {
	if !p.inUse.TryRLock() { // only Close takes the write lock, once it has ended the context
		return context.Cause(p.ctx)
	}
	defer p.inUse.RUnlock()
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	return work(ctx)
}

// Close closes the port, and those of its links and responders that are still open.
func (p *Port) Close() error {
	var err error
	p.once.Do(func() {
		p.cancel(errPortClosed)
		p.inUse.Lock()
		defer p.inUse.Unlock()
		var closing errgroup.Group // each Close may sleep in the kernel
		closing.SetLimit(4)
		for closer := range p.owned.Range {
			closing.Go(closer.(io.Closer).Close)
		}
		err = closing.Wait()
		p.runner.close()
		err = errors.Join(err, p.endpoint.Close())
	})
	return err
}

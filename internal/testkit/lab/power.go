package lab

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// life is a guest from when its power comes on until it is cut.
type life struct {
	machine *machine
	agent   *agentClient
	url     string
}

// PowerOff cuts the guest's power, so that its peers hear no goodbye. Calls on
// the guest and on its processes fail from then on.
func (g *Guest) PowerOff() {
	g.power.Lock()
	defer g.power.Unlock()
	if l := g.life.Load(); l != nil {
		l.stop()
	}
}

// PowerOn boots a guest that is off, with the same addresses, and returns when
// it takes commands. Files given to Install are put back; all else is as at the
// first boot. If it cannot boot, the guest stays off.
func (g *Guest) PowerOn(ctx context.Context) error {
	if err := g.switchOn(); err != nil {
		return err
	}
	if err := g.awaitBoot(ctx); err != nil {
		return err
	}
	if err := g.lab.reinstall(ctx, g); err != nil {
		g.PowerOff()
		return err
	}
	return nil
}

func (g *Guest) switchOn() error {
	g.power.Lock()
	defer g.power.Unlock()
	if g.lab.closed.Load() {
		return fmt.Errorf("start %s: the lab is closed", g.Name)
	}
	if last := g.life.Load(); last != nil {
		if !isClosed(last.machine.exited) {
			return fmt.Errorf("start %s: it is on already", g.Name)
		}
		last.stop() // it may have ended by itself
	}
	m, port, err := startMachine(g.lab.dir, g.lab.kernel, g.number, g.lab.options)
	if err != nil {
		return fmt.Errorf("start %s: %w", g.Name, err)
	}
	l := &life{machine: m, agent: newAgentClient(port)}
	address, err := m.webAddress()
	l.url = "http://" + address
	g.life.Store(l)
	if err != nil {
		return l.abort(g.Name, err)
	}
	return nil
}

func (g *Guest) awaitBoot(ctx context.Context) error {
	// About ten times what an idle two-core host needs.
	limit := time.Minute + time.Duration(g.lab.options.Guests)*30*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not up after %v", limit))
	defer cancel()
	l := g.life.Load()
	select {
	case <-l.agent.ready:
		return nil
	case <-l.agent.broken:
	case <-ctx.Done():
	}
	g.power.Lock()
	defer g.power.Unlock()
	return l.abort(g.Name, cmp.Or(context.Cause(ctx), errGuestStopped))
}

// abort ends a boot that has failed, and says why.
func (l *life) abort(name string, cause error) error {
	l.stop() // so that all its output has been read
	return fmt.Errorf("boot %s: %w; its console ends:\n%s", name, cause, lastLines(l.machine.output.String()))
}

func (l *life) stop() {
	l.machine.stop()
	l.agent.close()
}

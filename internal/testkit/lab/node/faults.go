package node

import (
	"context"
	"errors"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

// CutPower ends the guest, and its daemon with it.
func (n *Node) CutPower() {
	n.PowerOff()
	n.Daemon = nil
}

// Boot brings back a node without power, with its config and its daemon.
func (n *Node) Boot(ctx context.Context) error {
	if err := n.PowerOn(ctx); err != nil {
		return err
	}
	return Nodes{n}.Start(ctx, n.config)
}

// Hog starts processes that only spin.
func (n *Node) Hog(ctx context.Context, count int) (lab.Undo, error) {
	var hogs []*lab.Process
	undo := func(ctx context.Context) (err error) {
		for _, process := range hogs {
			err = errors.Join(err, process.Signal(ctx, syscall.SIGKILL))
		}
		hogs = nil
		return err
	}
	for range count {
		process, err := n.Start(ctx, "bash -c 'while :; do :; done'")
		if err != nil {
			return nil, errors.Join(err, undo(ctx))
		}
		hogs = append(hogs, process)
	}
	return undo, nil
}

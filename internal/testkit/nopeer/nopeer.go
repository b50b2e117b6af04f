// Package nopeer stands in for the responder of a link that is connected to itself.
package nopeer

import (
	"context"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Peer is a [probe.TransferPeer] that admits every transfer and has nothing to add.
type Peer struct{}

// BeginTransfer implements [probe.TransferPeer].
func (Peer) BeginTransfer(context.Context, uint64) error { return nil }

// EndTransfer implements [probe.TransferPeer].
func (Peer) EndTransfer(context.Context, int64, bool) probe.Result { return probe.Result{} }

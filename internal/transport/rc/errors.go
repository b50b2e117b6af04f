package rc

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// queueEntryBytes is about what a device locks for one entry of a queue.
const queueEntryBytes = 128

// explainShortage names the usual cause of ENOMEM from a call that locks memory.
func explainShortage(err error, bytes int) error {
	if !errors.Is(err, syscall.ENOMEM) {
		return err
	}
	if errors.Is(err, verbs.ErrNoMemory) {
		return transport.ErrNoResources.Because("%w; lower size", err)
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return transport.ErrNoResources.Because("%w", err)
	}
	return transport.ErrNoResources.Because("%w; %d more bytes must be locked and RLIMIT_MEMLOCK is %d: "+
		"set LimitMEMLOCK=infinity, or `ulimit -l unlimited`", err, bytes, limit.Cur)
}

// explainPath marks the errors with which the kernel fails to find a neighbour.
func explainPath(err error) error {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ETIMEDOUT, syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.ENODATA:
		return transport.ErrUnreachable.Because("%w", err)
	default:
		return err
	}
}

// unexpected describes an rdma_cm event that ends a connection attempt.
func unexpected(event cm.Event) error {
	switch event.Type {
	case cm.Rejected, cm.Disconnected:
		return transport.ErrRejected.Because("%v", event)
	case cm.DeviceRemoval, cm.AddressChange:
		return errors.New(event.String())
	default:
		return transport.ErrUnreachable.Because("%v", event)
	}
}

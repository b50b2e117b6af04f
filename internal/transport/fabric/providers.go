//go:build fabric

package fabric

import (
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// These providers need more than libfabric's interface says. Tests let others stand in for them.
var (
	efa = "efa"
	cxi = "cxi"
)

// A version of the interface has the major number in its upper 16 bits.
const (
	// oldestInterface has all that is used here.
	oldestInterface = 1<<16 | 9
	// efaInterface is the first under which EFA asks a device whether it has RDMA. Before, it guesses, and may abort.
	efaInterface = 1<<16 | 18
)

// interfaceVersion is what to ask of a library that has up to the version newest.
func interfaceVersion(provider string, newest uint32) uint32 {
	if strings.EqualFold(provider, efa) && newest >= efaInterface {
		return efaInterface
	}
	return oldestInterface
}

// shortestEFALife keeps a peer that stays dead from making a rail's other links reconnect all the time.
const shortestEFALife = time.Minute

// checkMessageOrder asks for a new EFA endpoint once a send has failed. A receiver hands
// messages over in the order of their numbers, and would wait for the lost one for good.
func checkMessageOrder(failures uint32, age time.Duration) error {
	if failures == 0 || age < shortestEFALife {
		return nil
	}
	return transport.ErrOutdated.Because("a message was lost, and its receiver takes no later one from this endpoint")
}

// domainRemedy says what to do when a provider opens no domain, or is "".
func domainRemedy(provider string) string {
	if provider != cxi {
		return ""
	}
	return "; Slingshot needs a CXI service that admits this user: see `cxi_service list -v`, and " +
		"name one in SLINGSHOT_SVC_IDS, with SLINGSHOT_VNIS and SLINGSHOT_DEVICES"
}

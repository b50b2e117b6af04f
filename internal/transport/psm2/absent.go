//go:build !psm2

package psm2

import "github.com/rdmaprobed/rdmaprobed/internal/transport"

// Open says how to get a build that can.
func Open(transport.Settings) (transport.Endpoint, error) {
	return nil, transport.NotBuilt("psm2", "libpsm2-dev")
}

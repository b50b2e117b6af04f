//go:build !fabric

package fabric

import "github.com/rdmaprobed/rdmaprobed/internal/transport"

// Open says how to get a build that can.
func Open(transport.Settings) (transport.Endpoint, error) {
	return nil, transport.NotBuilt("fabric", "libfabric-dev")
}

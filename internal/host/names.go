package host

import (
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	// maxAddresses keeps reports small on a host with an address for each Kubernetes service.
	maxAddresses = 32
	namesKept    = 10 * time.Second
)

// Names reads what jobs may call this host. The zero Names is ready, and any goroutine may use it.
type Names struct {
	mu     sync.Mutex
	readAt time.Time
	names  []string
}

// Read returns the host name, and the addresses that other hosts may reach. What
// cannot be read is left out. The caller must not change the result.
func (n *Names) Read() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.readAt.IsZero() || time.Since(n.readAt) > namesKept {
		hostname, _ := os.Hostname()
		addresses, _ := net.InterfaceAddrs()
		n.names, n.readAt = namesOf(hostname, addresses), time.Now()
	}
	return n.names
}

func namesOf(hostname string, addresses []net.Addr) (names []string) {
	for _, address := range addresses {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() && len(names) < maxAddresses {
			names = append(names, prefix.Addr().String())
		}
	}
	if hostname != "" {
		names = append(names, hostname)
	}
	return names
}

package web

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

const defaultWebPort = 14791

// targetGroup is an entry of Prometheus's HTTP service discovery.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// targets lists every node at its control host. The instance is the node's name, whatever its address.
func (d Daemon) targets(r *http.Request) ([]targetGroup, error) {
	number, err := positiveParameter(r, "port", defaultWebPort)
	if err != nil {
		return nil, err
	}
	port := strconv.Itoa(number)
	var groups []targetGroup
	for _, peer := range newRoster(d.Roster()).peers {
		host := peer.Host
		if host == "" { // this node, if it is not listed
			host = peer.Name
		}
		groups = append(groups, targetGroup{
			Targets: []string{net.JoinHostPort(host, port)},
			Labels: map[string]string{
				"instance":                net.JoinHostPort(peer.Name, port),
				config.NodeLabel:          peer.Name,
				"__meta_rdmaprobed_group": peer.Group,
			},
		})
	}
	return groups, nil
}

// onlyAmong lets a site scrape every node for findings, and have only a few diagnose.
// With ?among=N, all nodes but N answer with no series.
func (d Daemon) onlyAmong(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		among, err := positiveParameter(r, "among", 0)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		if cfg, self := d.Roster(); among > 0 && !isAmongFirst(among, cfg, self) {
			w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
			return
		}
		next.ServeHTTP(w, r)
	}
}

// isAmongFirst orders the listed nodes by a hash of their names, which spreads the first few over the racks.
// Those in maintenance come last.
func isAmongFirst(count int, cfg *config.Config, self config.Peer) bool {
	keyOf := func(name string) []byte {
		hash := sha256.Sum256([]byte(name))
		return append([]byte{byte(oneIf(cfg.InMaintenance(name)))}, hash[:]...)
	}
	own, listed := keyOf(self.Name), false
	for _, peer := range cfg.Peers {
		listed = listed || peer.Name == self.Name
		if bytes.Compare(keyOf(peer.Name), own) < 0 {
			count--
		}
		if count == 0 {
			return false
		}
	}
	return listed
}

func positiveParameter(r *http.Request, name string, otherwise int) (int, error) {
	query := r.URL.Query()
	if !query.Has(name) {
		return otherwise, nil
	}
	number, err := strconv.ParseUint(query.Get(name), 10, 16)
	if err != nil || number == 0 {
		err = fmt.Errorf("%s is %.40q; give a whole number from 1 to 65535", name, query.Get(name))
		return 0, statusError{err, http.StatusUnprocessableEntity}
	}
	return int(number), nil
}

package mesh

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// rail is the state of a local port, whether it is open or not.
type rail struct {
	plan.Rail        // Info is that of the last port that was open
	port      Port   // nil while the rail is down
	epoch     uint64 // the revision in which the port was opened
	detail    string // why the rail is down

	discovered bool
	interfaces []string // of a discovered port, when it was found
	// spare marks a discovered port that has never had both a link and an address. It raises no alarm.
	spare bool

	// These two are the same for as long as the rail is in the config.
	arbiter *arbiter
	remove  context.CancelFunc // closes the port for good
}

// railList is all rails at one moment. It is never changed once it is published.
type railList struct {
	revision uint64
	rails    []rail
	problem  string   // why rails could not be found
	excluded []string // the names that the ports in discovery.exclude would have as rails
}

func (r *rail) setPort(port Port, cause error, revision uint64) {
	r.port = port
	r.detail = errorText(cause)
	r.spare = r.spare && errors.Is(cause, transport.ErrSpare)
	if port != nil {
		r.Info, r.InSoftware = port.Info(), port.InSoftware()
		r.epoch = revision
	}
}

// find returns the rail of that name, or nil.
func (l *railList) find(name string) *rail {
	if i := slices.IndexFunc(l.rails, func(r rail) bool { return r.Name == name }); i >= 0 {
		return &l.rails[i]
	}
	return nil
}

// maxDescribedSpares keeps a node with very many unused ports within a control frame.
// Peers are told of spare ports at all so that they miss one that was in use before a restart.
const maxDescribedSpares = 32

// describe returns the rails as peers are told of them.
func (l *railList) describe() control.Rails {
	described := control.Rails{Revision: l.revision}
	spares := 0
	for _, r := range l.rails {
		if r.spare {
			spares++
		}
		if r.spare && spares > maxDescribedSpares {
			continue
		}
		told := r.Describe()
		told.Up, told.Spare, told.Epoch, told.Detail = r.port != nil, r.spare, r.epoch, r.detail
		described.List = append(described.List, told)
	}
	return described
}

// wantedRails are the rails that a node should have now.
type wantedRails struct {
	configs    []config.Rail
	discovered bool
	excluded   []string // rail names
	renamed    []string // known rails whose ports now have other names
	problem    error
	added      []openAttempt // for the configs that are not yet in the list
}

// openAttempt is a rail with its port, or with why that did not open.
type openAttempt struct {
	config.Rail
	port Port
	err  error
	// interfaces are given for a discovered port.
	interfaces []string
}

func findRails(host Host, cfg *config.Config, node string, known *railList) wantedRails {
	wanted := wantedRails{discovered: len(cfg.Rails) == 0}
	if wanted.discovered {
		wanted.configs, wanted.problem = host.Discover()
		wanted.findRenamed(host, known)
		wanted.exclude(host, cfg.Discovery, known)
	} else {
		wanted.configs, wanted.problem = cfg.RailsOf(node)
	}
	return wanted
}

// findRenamed knows a port by its interface. It reads those only when a new name has appeared.
func (w *wantedRails) findRenamed(host Host, known *railList) {
	isNew := func(rc config.Rail) bool { return known.find(rc.Name) == nil }
	if len(known.rails) == 0 || !slices.ContainsFunc(w.configs, isNew) {
		return
	}
	namesOf := map[string][]string{} // by interface
	for _, rc := range w.configs {
		for _, iface := range host.InterfacesOf(rc) {
			namesOf[iface] = append(namesOf[iface], rc.Name)
		}
	}
	for _, r := range known.rails {
		hasMoved := func(iface string) bool {
			return len(namesOf[iface]) > 0 && !slices.Contains(namesOf[iface], r.Name)
		}
		if slices.ContainsFunc(r.interfaces, hasMoved) {
			w.renamed = append(w.renamed, r.Name)
		}
	}
}

var errAllExcluded = errors.New("discovery.exclude leaves out every RDMA port of this host; take one off that list")

// exclude leaves out the ports that the config excludes, and the known rails of such ports that have vanished.
func (w *wantedRails) exclude(host Host, discovery config.Discovery, known *railList) {
	if len(discovery.Exclude) == 0 {
		return
	}
	for _, rc := range w.configs {
		if discovery.Excludes(rc.PortNames()...) || discovery.Excludes(host.InterfacesOf(rc)...) {
			w.excluded = append(w.excluded, rc.Name)
		}
	}
	for _, r := range known.rails {
		found := slices.ContainsFunc(w.configs, func(rc config.Rail) bool { return rc.Name == r.Name })
		if !found && discovery.Excludes(append(r.PortNames(), r.Info.Interface)...) {
			w.excluded = append(w.excluded, r.Name)
		}
	}
	w.configs = slices.DeleteFunc(w.configs, func(rc config.Rail) bool { return slices.Contains(w.excluded, rc.Name) })
	if len(w.configs) == 0 && w.problem == nil {
		w.problem = errAllExcluded
	}
}

// open tries the wanted rails that are not in the list.
func (w *wantedRails) open(host Host, list *railList) {
	for _, rc := range w.configs {
		if list.find(rc.Name) == nil {
			attempt := openAttempt{Rail: rc}
			attempt.port, attempt.err = host.Open(rc)
			if w.discovered {
				attempt.interfaces = host.InterfacesOf(rc)
			}
			w.added = append(w.added, attempt)
		}
	}
}

func (w *wantedRails) close() error {
	var errs []error
	for _, attempt := range w.added {
		if attempt.port != nil {
			errs = append(errs, attempt.port.Close())
		}
	}
	return errors.Join(errs...)
}

// configOf returns the config that selects the same port as r, under the same name.
func (w *wantedRails) configOf(r rail) (config.Rail, bool) {
	for _, rc := range w.configs {
		if rc.Name == r.Name {
			a, b := r.PortConfig, rc.PortConfig
			a.Port, b.Port = max(a.Port, 1), max(b.Port, 1)
			return rc, reflect.DeepEqual(a, b)
		}
	}
	// A device that vanishes is down, and not gone.
	return r.Rail.Rail, w.discovered && r.discovered && !slices.Contains(w.excluded, r.Name)
}

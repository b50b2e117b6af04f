package rc

import (
	"errors"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// Candidate is a port that a rail selects, and what Open would make of it.
type Candidate struct {
	Device     string
	IWARP      bool
	Port       verbs.Port
	Interfaces []transport.Interface // those that sit on the port
	// Unusable is why Open would pass the port over. Only without it is the rest set.
	Unusable error
	Info     transport.Info
	PKey     uint16 // InfiniBand only
}

// Inspect returns the port that Open would choose, or else the one that it
// would complain of. It locks no memory and listens nowhere. The error is
// Open's, for settings that lead to no port at all.
func Inspect(settings transport.Settings) (Candidate, error) {
	names, err := Devices()
	if err != nil {
		return Candidate{}, err
	}
	var candidates []Candidate
	for _, name := range names {
		if settings.Device == "" || settings.Device == name {
			candidates = append(candidates, candidatesOn(name, settings)...)
		}
	}
	for _, candidate := range candidates {
		if candidate.Unusable == nil {
			return candidate, nil
		}
	}
	if len(candidates) > 0 {
		return candidates[0], nil
	}
	settings.CMPort = 0
	opened, err := new(Driver).Open(settings) // which lists what could be selected instead
	if err == nil {
		err = errors.Join(errors.New("the ports changed while they were being read; try again"), opened.Close())
	}
	return Candidate{}, err
}

func candidatesOn(name string, settings transport.Settings) []Candidate {
	device, err := openDevice(name)
	if err != nil {
		return []Candidate{{Device: name, Unusable: err}}
	}
	defer device.Close()
	var candidates []Candidate
	for port := 1; port <= device.Limits.Ports; port++ {
		if settings.Port != 0 && settings.Port != port {
			continue
		}
		e := &endpoint{device: device, settings: settings}
		e.settings.Port = port
		err := e.choosePort()
		if errors.Is(err, errNotSelected) {
			continue
		}
		if err == nil {
			e.settings.Connect, err = connectMode(settings.Connect, device.IWARP)
		}
		candidate := Candidate{Device: name, IWARP: device.IWARP, Port: e.facts.port, Interfaces: e.facts.interfaces, Unusable: err}
		if err == nil {
			candidate.Info, candidate.PKey = e.Info(), e.attached.pkey
		}
		candidates = append(candidates, candidate)
	}
	return candidates
}

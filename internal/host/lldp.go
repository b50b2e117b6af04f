package host

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

const lldpTimeout = 5 * time.Second

// ErrNoLLDP says that lldpd is not installed.
var ErrNoLLDP = errors.New("lldpcli is not installed")

const lldpAccess = "add the user to the groups that own lldpcli and lldpd's socket, which on Debian are adm and _lldpd"

// Neighbours asks lldpd which switch port each interface is plugged into. It runs lldpcli, since
// the socket's protocol is lldpd's own. The error says what to do.
func Neighbours(ctx context.Context) (map[string]config.SwitchPort, error) {
	program, err := exec.LookPath("lldpcli")
	if err != nil { // a user's PATH often lacks sbin, and LookPath skips what the user may not run
		program = "/usr/sbin/lldpcli"
	}
	ctx, cancel := context.WithTimeout(ctx, lldpTimeout)
	defer cancel()
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, program, "-f", "json0", "show", "neighbors")
	command.Stderr, command.WaitDelay = &complaint, time.Second
	command.Env = append(os.Environ(), "LC_ALL=C")
	output, err := command.Output()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, ErrNoLLDP
	case errors.Is(err, fs.ErrPermission), strings.Contains(complaint.String(), "Permission denied"):
		return nil, errors.New("this user may not ask lldpd; " + lldpAccess)
	case err != nil:
		return nil, fmt.Errorf("lldpcli: %w; check that lldpd runs", err)
	}
	return parseNeighbours(output)
}

// In lldpcli's json0 format, every element is a list.
type (
	lldpValue struct{ Type, Value string }

	lldpCapability struct {
		Type    string
		Enabled bool
	}

	lldpNeighbour struct {
		Name    string // of the local interface
		Chassis []struct {
			ID, Name   []lldpValue
			Capability []lldpCapability
		}
		Port []struct{ ID, Descr []lldpValue }
	}
)

// parseNeighbours leaves out an interface that hears several switch ports, since any of them may be a wrong one.
func parseNeighbours(output []byte) (map[string]config.SwitchPort, error) {
	var all struct {
		LLDP []struct{ Interface []lldpNeighbour }
	}
	if err := json.Unmarshal(output, &all); err != nil {
		return nil, fmt.Errorf("lldpcli's output is not json0: %w; install lldpd 0.9.7 or later", err)
	}
	found, ambiguous := map[string]config.SwitchPort{}, []string{}
	for _, neighbour := range first(all.LLDP).Interface {
		far, isSwitch := neighbour.switchPort()
		if !isSwitch {
			continue
		}
		if earlier, heard := found[neighbour.Name]; heard && earlier != far {
			ambiguous = append(ambiguous, neighbour.Name)
		}
		found[neighbour.Name] = far
	}
	for _, name := range ambiguous {
		delete(found, name)
	}
	return found, nil
}

// switchPort is false for a neighbour that says that it forwards nothing, as a host does.
func (n lldpNeighbour) switchPort() (config.SwitchPort, bool) {
	chassis, port := first(n.Chassis), first(n.Port)
	forwards := func(c lldpCapability) bool { return c.Enabled && (c.Type == "Bridge" || c.Type == "Router") }
	far := config.SwitchPort{Chassis: first(chassis.ID).Value}
	far.Switch = cmp.Or(first(chassis.Name).Value, far.Chassis)
	// A switch that gives a MAC or an index as the port's id has the port's name in its description.
	id := first(port.ID)
	far.Port = id.Value
	if id.Type == "mac" || id.Type != "ifname" && strings.Trim(id.Value, "0123456789") == "" {
		far.Port = cmp.Or(first(port.Descr).Value, id.Value)
	}
	return far, far.Switch != "" && (len(chassis.Capability) == 0 || slices.ContainsFunc(chassis.Capability, forwards))
}

func first[T any](list []T) (element T) {
	if len(list) > 0 {
		return list[0]
	}
	return element
}

package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// port is a verbs rail with the daemon's choice for it. Without a Device, the
// rail selects nothing.
type port struct {
	config.Rail
	chosen rc.Candidate
}

func (p port) usable() bool { return p.chosen.Unusable == nil }
func (p port) isRoCE() bool { return !p.chosen.Port.InfiniBand && !p.chosen.IWARP }

// checkVerbs checks verbs rails, or every RDMA port if it is given none.
func (e *exam) checkVerbs(configs []config.Rail) []rail {
	discovered := len(configs) == 0
	driven, noDevice := e.machine.Devices()
	if discovered {
		configs = e.discover(driven)
	}
	ports := make([]port, len(configs))
	for i, rail := range configs {
		chosen, err := e.machine.Inspect(rail)
		chosen.Unusable = cmp.Or(err, chosen.Unusable)
		ports[i] = port{rail, chosen}
	}
	undriven := e.checkDevices(driven, noDevice, ports)

	if discovered {
		ports = e.withoutSpares(ports)
	}
	var checked []rail
	for _, p := range ports {
		if noDevice == nil && !slices.Contains(undriven, p.Device) { // or the cause has been named
			e.add(e.judge(p))
		}
		checked = append(checked, rail{Rail: p.Rail, info: p.chosen.Info, listensOnTCP: p.chosen.IWARP, listensOnCM: true})
	}
	e.checkAccess(ports)
	ports = slices.DeleteFunc(ports, func(p port) bool { return !p.usable() })
	e.checkCM(ports)
	e.checkMTU(ports)
	e.checkARP(ports)
	e.checkDSCP(ports)
	return checked
}

// discover adds to the daemon's rails one for each device that cannot be
// opened, so that inspecting it tells why.
func (e *exam) discover(driven []string) []config.Rail {
	configs, _ := e.machine.Discover()
	for _, device := range driven {
		if !slices.ContainsFunc(configs, func(r config.Rail) bool { return r.Device == device }) {
			configs = append(configs, config.Rail{Name: device, PortConfig: probe.PortConfig{Transport: probe.TransportVerbs, Device: device, Connect: probe.ConnectAuto}})
		}
	}
	return configs
}

// withoutSpares sets aside the ports that the daemon passes over in silence:
// those without a link or an address, unless it has used them or has no other.
func (e *exam) withoutSpares(ports []port) []port {
	isSpare := func(p port) bool {
		_, used := e.daemonRail(p.Name)
		return errors.Is(p.chosen.Unusable, transport.ErrSpare) && !used
	}
	inUse := slices.DeleteFunc(slices.Clone(ports), isSpare)
	if len(inUse) == 0 {
		return ports
	}
	var spare []string
	for _, p := range ports {
		switch {
		case !isSpare(p):
		case hasAddress(p): // so somebody meant it to work
			f := e.judge(p)
			f.Level, f.Detail = Advice, f.Detail+", so it is taken to be spare, though it has an address"
			e.add(f)
		default:
			spare = append(spare, p.Name)
		}
	}
	if len(spare) > 0 {
		e.add(found(OK, "rail", "spare, without a link or an address: %s", strings.Join(spare, ", ")))
	}
	return inUse
}

func hasAddress(p port) bool {
	return slices.ContainsFunc(p.chosen.Interfaces, func(iface transport.Interface) bool {
		return slices.ContainsFunc(iface.Addresses, func(a netip.Prefix) bool { return transport.Selector{}.Allows(a.Addr()) })
	})
}

// judge puts the daemon's own words on a port, and adds a command where one is sure to help.
func (e *exam) judge(p port) Finding {
	if p.usable() {
		return found(OK, "rail", "%s: %s", p.Name, describe(p))
	}
	if errors.Is(p.chosen.Unusable, fs.ErrPermission) { // checkAccess says whether the daemon is barred too
		if view, _ := e.daemonRail(p.Name); view.Up {
			return found(OK, "rail", "%s: the daemon has it up, on %s port %d with GID %s and MTU %d", p.Name, view.Device, view.Port, view.GID, view.MTU)
		}
		return found(Unknown, "rail", "%s: this user may not open %s", p.Name, p.chosen.Device).remedy(runAsRoot)
	}
	f, state := explained(Problem, "rail", p.Name+": "+p.chosen.Unusable.Error()), p.chosen.Port
	switch {
	case state.InfiniBand && state.State != "down" && (!state.Active || state.LID == 0):
		return f.remedy("no subnet manager has set the port up; `sminfo` looks for one. Start the switch's, or opensm on one host of the fabric")
	case !state.InfiniBand && !state.Active:
		return e.withLinkUp(f, e.interfaceOf(p))
	case errors.Is(p.chosen.Unusable, transport.ErrSpare) && state.Active && !hasAddress(p) && e.interfaceOf(p) != "":
		return f.remedy(fmt.Sprintf("%s, as in `ip address add ADDRESS/PREFIX dev %s`", f.Remedy, e.interfaceOf(p)))
	default:
		return f
	}
}

// interfaceOf names the network interface of a port, if it can.
func (e *exam) interfaceOf(p port) string {
	if p.Interface != "" {
		return p.Interface
	}
	if len(p.chosen.Interfaces) > 0 {
		return p.chosen.Interfaces[0].Name
	}
	// A port that is down may have lost the GIDs that tie it to its interface.
	if own := e.list(sysfsDevices, p.chosen.Device, "device/net"); len(own) == 1 {
		return own[0]
	}
	return e.read(sysfsDevices, p.chosen.Device, "parent") // of a software device
}

// withLinkUp adds the command that brings an interface up, if it was set down.
func (e *exam) withLinkUp(f Finding, iface string) Finding {
	flags, err := strconv.ParseUint(e.read("sys/class/net", iface, "flags"), 0, 32)
	if err != nil || flags&unix.IFF_UP != 0 {
		return f
	}
	return f.remedy(iface+" is set down; bring it up").command("ip link set dev %s up", quote(iface))
}

func describe(p port) string {
	info, state := p.chosen.Info, p.chosen.Port
	parts := []string{fmt.Sprintf("%s port %d", info.Device, info.Port)}
	gid := fmt.Sprintf("GID %d (%s)%s", info.GIDIndex, info.GID, otherGIDs(p))
	switch {
	case state.InfiniBand:
		parts = append(parts, "InfiniBand", fmt.Sprintf("LID %d", state.LID), fmt.Sprintf("pkey %#04x", p.chosen.PKey), gid)
	case p.chosen.IWARP:
		parts = append(parts, "iWARP")
	case info.Multipath:
		parts = append(parts, "RoCE v2", gid)
	default:
		parts = append(parts, "RoCE v1", gid)
	}
	if len(info.Addresses) > 0 {
		parts = append(parts, fmt.Sprintf("%v on %s", info.Addresses[0].Addr(), info.Interface))
	}
	if parts = append(parts, fmt.Sprintf("MTU %d", info.MTU)); info.BytesPerSecond > 0 {
		parts = append(parts, format.Rate(info.BytesPerSecond))
	}
	return strings.Join(parts, ", ")
}

// otherGIDs lists the entries that a RoCE rail could be pointed at instead.
func otherGIDs(p port) string {
	var others []string
	for _, gid := range p.chosen.Port.GIDs {
		if address := gid.Value.Unmap(); gid.RoCEv2 && gid.Index != p.chosen.Info.GIDIndex && !address.IsLinkLocalUnicast() {
			others = append(others, fmt.Sprintf("%d is %v", gid.Index, address))
		}
	}
	if len(others) == 0 {
		return ""
	}
	return " [also usable: " + some(others) + "]"
}

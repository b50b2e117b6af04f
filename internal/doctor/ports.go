package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const defaultWebPort = 14791

// checkPorts only reads who listens where. Binding a port to try it could keep
// a daemon from starting.
func (e *exam) checkPorts(ctx context.Context) {
	before, listen := len(e.findings), e.config.Control
	e.checkListenAddress(ctx)
	if !e.runs() { // or else it has these two
		e.checkTCPPort(e.source, listen.Port, "control.listen on every node")
		if field(e.showUnit(ctx, program+".socket", "ActiveState"), "ActiveState=") != "active" {
			address, port := webAddress(e.URL)
			e.checkTCPPort(address, port, "--web.listen-address, and doctor's --url")
		}
	}
	if slices.ContainsFunc(e.rails, func(r rail) bool { return r.listensOnTCP }) {
		e.checkTCPPort(e.source, listen.CMPort, "control.cm_port")
	}
	e.checkCMPort(ctx)
	if len(e.findings) == before {
		e.add(found(OK, "ports", "no other program holds the daemon's ports"))
	}
}

// webAddress returns where a daemon that serves at rawURL would listen. The
// default URL stands for the default listener, which is on every address.
func webAddress(rawURL string) (netip.Addr, uint16) {
	if !strings.Contains(rawURL, "://") {
		rawURL = "http://" + rawURL
	}
	target, err := url.Parse(rawURL)
	if err != nil {
		return netip.Addr{}, defaultWebPort
	}
	port, err := strconv.ParseUint(target.Port(), 10, 16)
	if err != nil || port == defaultWebPort {
		return netip.Addr{}, defaultWebPort
	}
	address, _ := netip.ParseAddr(target.Hostname())
	return address, uint16(port)
}

func (e *exam) checkListenAddress(ctx context.Context) {
	host := e.config.Control.Host
	if host == "" || e.runs() {
		return
	}
	interfaces, err := e.machine.Interfaces()
	has := func(iface transport.Interface) bool {
		return slices.ContainsFunc(iface.Addresses, func(p netip.Prefix) bool { return p.Addr() == e.source.WithZone("") })
	}
	if err == nil && ctx.Err() == nil && !e.source.IsLoopback() && !e.source.IsUnspecified() && !slices.ContainsFunc(interfaces, has) {
		e.add(found(Problem, "ports", "control.listen names %s, which is not an address of this host", host).
			remedy("name one that `ip address` shows, or none").setting(`control: {listen: ":%d"}`, e.config.Control.Port))
	}
}

// checkTCPPort is given the setting that moves the port.
func (e *exam) checkTCPPort(address netip.Addr, port uint16, setting string) {
	s, held := e.listenerOn(address, port)
	if !held {
		return
	}
	holder, seen := e.holderOf(s)
	name := fmt.Sprintf("TCP port %d", port)
	switch {
	case holder.isOurs(), !seen && e.runs(): // the kernel holds an iWARP listener's port for it
	case seen:
		e.add(portTaken(name, holder, setting))
	default:
		level := Problem
		if !e.exists("proc/1/status") { // processes are hidden, and the daemon may be among them
			level = Unknown
		}
		e.add(found(level, "ports", "%s is held by a program of user %s", name, userName(s.uid)).
			remedy("stop what `ss -ltnp` shows root there, or change " + setting))
	}
}

func portTaken(port string, holder process, setting string) Finding {
	f := found(Problem, "ports", "%s is held by %s (process %s)", port, holder.name, holder.pid)
	if holder.pid == "1" {
		return f.remedy("change " + setting)
	}
	return f.remedy(fmt.Sprintf("change %s, or stop %s if nothing needs it", setting, holder.name)).command("kill %s", holder.pid)
}

// cmID is an entry of `rdma --json resource show cm_id`.
type cmID struct {
	State  string `json:"state"`
	Space  string `json:"ps"`
	Source string `json:"src-addr"`
	PID    int    `json:"pid"`
	Name   string `json:"comm"`
}

// checkCMPort looks at rdma_cm's ports, which are apart from TCP's. Without
// iproute2's rdma tool it finds nothing.
func (e *exam) checkCMPort(ctx context.Context) {
	var ours []netip.Prefix
	for _, r := range e.rails {
		if r.listensOnCM {
			ours = append(ours, r.info.Addresses...)
		}
	}
	if len(ours) == 0 {
		return
	}
	var ids []cmID
	if text, err := e.machine.Output(ctx, "rdma", "--json", "resource", "show", "cm_id"); err != nil || json.Unmarshal(text, &ids) != nil {
		return
	}
	port := e.config.Control.CMPort
	for _, id := range ids {
		host, atPort := strings.CutSuffix(id.Source, fmt.Sprintf(":%d", port))
		address, _ := netip.ParseAddr(strings.Trim(host, "[]"))
		clashes := slices.ContainsFunc(ours, func(p netip.Prefix) bool { return overlap(p.Addr(), address) })
		holder := process{pid: strconv.Itoa(id.PID), name: id.Name}
		if id.State == "LISTEN" && id.Space == "TCP" && atPort && clashes && id.PID != 0 && id.Name != "" && !holder.isOurs() {
			e.add(portTaken(fmt.Sprintf("rdma_cm port %d", port), holder, "control.cm_port"))
			return
		}
	}
}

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
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const defaultWebPort = 14791

// checkPorts only reads who listens where. Binding a port to try it could keep
// a daemon from starting.
func (c *checker) checkPorts(ctx context.Context) {
	before := len(c.findings)
	listen := c.config.Control
	c.checkListenAddress(ctx)
	if !c.daemonRuns() { // a daemon that runs holds these two ports itself
		c.checkTCPPort(c.source, listen.Port, "control.listen on every node")
		if field(c.showUnit(ctx, program+".socket", "ActiveState"), "ActiveState=") != "active" {
			address, port := webAddress(c.URL)
			c.checkTCPPort(address, port, "--web.listen-address, and doctor's --url")
		}
	}
	if c.cmPortOnTCP {
		c.checkTCPPort(c.source, listen.CMPort, "control.cm_port")
	}
	c.checkCMPort(ctx)
	if len(c.findings) == before {
		c.ok("ports", "no other program holds the daemon's ports")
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

func (c *checker) checkListenAddress(ctx context.Context) {
	listen := c.config.Control
	if listen.Host == "" || c.daemonRuns() || c.source.IsLoopback() || c.source.IsUnspecified() {
		return
	}
	isSource := func(p netip.Prefix) bool { return p.Addr() == c.source.WithZone("") }
	hasSource := func(iface transport.Interface) bool { return slices.ContainsFunc(iface.Addresses, isSource) }
	interfaces, err := c.machine.Interfaces()
	if err == nil && ctx.Err() == nil && !slices.ContainsFunc(interfaces, hasSource) {
		f := c.problem("ports", "control.listen names %s, which is not an address of this host", listen.Host)
		f.Remedy = "name one that `ip address` shows, or none"
		f.Setting = fmt.Sprintf(`control: {listen: ":%d"}`, listen.Port)
	}
}

// checkTCPPort reports a port that another program holds. The setting is the one that moves the port.
func (c *checker) checkTCPPort(address netip.Addr, port uint16, setting string) {
	s, held := c.listenerOn(address, port)
	if !held {
		return
	}
	holder, seen := c.holderOf(s)
	name := fmt.Sprintf("TCP port %d", port)
	switch {
	case holder.ours, !seen && c.daemonRuns(): // the kernel holds an iWARP listener's port for it
	case seen:
		c.addPortTaken(name, holder, setting)
	default:
		level := Problem
		if !c.exists("proc/1/status") { // processes are hidden, and the daemon may be among them
			level = Unknown
		}
		c.add(level, "ports", name+" is held by a program of user "+userName(s.uid)).
			remedy("stop what `ss -ltnp` shows root there, or change " + setting)
	}
}

func (c *checker) addPortTaken(port string, holder process, setting string) {
	f := c.problem("ports", "%s is held by %s (process %s)", port, holder.name, holder.pid)
	f.Remedy = "change " + setting
	if holder.pid != "1" {
		f.Remedy += ", or stop " + holder.name + " if nothing needs it"
		f.command("kill %s", holder.pid)
	}
}

// cmID is an entry of `rdma --json resource show cm_id`.
type cmID struct {
	State  string `json:"state"`
	Space  string `json:"ps"`
	Source string `json:"src-addr"`
	PID    int    `json:"pid"`
	Name   string `json:"comm"`
}

// checkCMPort looks at rdma_cm's ports, which are separate from TCP's. Without
// iproute2's rdma tool it finds nothing.
func (c *checker) checkCMPort(ctx context.Context) {
	var ours []netip.Prefix
	for _, r := range c.rails {
		if r.Transport == probe.TransportVerbs {
			ours = append(ours, r.Info.Addresses...)
		}
	}
	if len(ours) == 0 {
		return
	}
	var ids []cmID
	text, err := c.machine.Output(ctx, "rdma", "--json", "resource", "show", "cm_id")
	if err != nil || json.Unmarshal(text, &ids) != nil {
		return
	}
	port := c.config.Control.CMPort
	for _, id := range ids {
		host, atPort := strings.CutSuffix(id.Source, fmt.Sprintf(":%d", port))
		address, _ := netip.ParseAddr(strings.Trim(host, "[]"))
		clashes := slices.ContainsFunc(ours, func(p netip.Prefix) bool { return overlap(p.Addr(), address) })
		holder := process{pid: strconv.Itoa(id.PID), name: id.Name}
		listens := id.State == "LISTEN" && id.Space == "TCP" && atPort
		if listens && clashes && id.PID != 0 && id.Name != "" && !c.isOurs(id.Name) {
			c.addPortTaken(fmt.Sprintf("rdma_cm port %d", port), holder, "control.cm_port")
			return
		}
	}
}

package doctor

import (
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// roceHeaders is what RoCE takes off an interface's MTU.
const roceHeaders = 96

// checkMTU gives only advice: the ends of a link agree on the smaller MTU, so probes work.
func (e *exam) checkMTU(ports []port) {
	for _, p := range ports {
		info := p.chosen.Info
		if p.MTU > info.MTU {
			f := found(Advice, "mtu", "%s has mtu: %d, but its port allows %d", p.Name, p.MTU, info.MTU)
			if p.isRoCE() && info.Interface != "" {
				f = f.remedy("if the switches carry such frames, raise the interface's MTU").
					command("ip link set dev %s mtu %d", quote(info.Interface), p.MTU+roceHeaders)
			}
			e.add(f)
		}
		if smaller := e.peersBelow(p.Name, info.MTU); len(smaller) > 0 {
			e.add(found(Advice, "mtu", "%s has MTU %d, and its links to %s a smaller one", p.Name, info.MTU, some(smaller)).
				remedy("give every node the same MTU: jobs that do not negotiate it fail on large messages"))
		}
	}
}

// peersBelow names the peers with which the daemon agreed on less than mtu.
func (e *exam) peersBelow(rail string, mtu int) []string {
	if e.status == nil {
		return nil
	}
	var peers []string
	for _, link := range e.status.Links {
		if link.SrcRail == rail && link.PathMTU > 0 && link.PathMTU < mtu {
			peers = append(peers, link.Dst)
		}
	}
	slices.Sort(peers)
	return slices.Compact(peers)
}

// checkARP finds rails in one subnet that answer ARP for each other. A peer
// then sends to the wrong port, whose NIC drops what is not for its own GIDs.
func (e *exam) checkARP(ports []port) {
	var careless, settings []string
	var shared netip.Prefix
	for _, p := range ports {
		if p.chosen.Port.InfiniBand && !e.needsCM(p) { // it connects by LID
			continue
		}
		iface := p.chosen.Info.Interface
		subnet, shares := e.sharedSubnet(p, ports)
		ignore := e.ipv4Setting(iface, "arp_ignore")
		if !shares || ignore == 1 || ignore == 2 || e.ipv4Setting(iface, "arp_filter") > 0 || slices.Contains(careless, iface) {
			continue
		}
		shared, careless = subnet, append(careless, iface)
		// Slashes, since an interface's name may have dots.
		set := func(setting string) { settings = append(settings, quote(path.Join("net/ipv4/conf", iface, setting))) }
		set("arp_ignore=1")
		set("arp_announce=2")
		if e.ipv4Setting(iface, "rp_filter") == 1 { // or only the interface that has the route would answer at all
			set("rp_filter=2")
		}
	}
	if len(careless) > 0 {
		e.add(found(Problem, "arp", "rails share the subnet %v, and ARP for one is also answered on %s, so peers may send to the wrong port", shared, some(careless)).
			remedy("let each answer only for itself, and put the settings in /etc/sysctl.d").command("sysctl -w %s", strings.Join(settings, " ")))
	}
}

// sharedSubnet returns the IPv4 subnet that a rail has in common with one on
// another interface, in the same VRF.
func (e *exam) sharedSubnet(p port, ports []port) (netip.Prefix, bool) {
	own := subnetOf(p)
	return own, slices.ContainsFunc(ports, func(other port) bool {
		here, there := p.chosen.Info.Interface, other.chosen.Info.Interface
		return here != there && own.Overlaps(subnetOf(other)) && e.master(here) == e.master(there)
	})
}

// subnetOf is invalid for a rail without IPv4. It asks the interface, since a
// rail that is pinned to a GID knows only its address.
func subnetOf(p port) netip.Prefix {
	for _, iface := range p.chosen.Interfaces {
		for _, prefix := range iface.Addresses {
			if own := p.chosen.Info.Addresses; len(own) > 0 && own[0].Addr() == prefix.Addr() && prefix.Addr().Is4() {
				return prefix.Masked()
			}
		}
	}
	return netip.Prefix{}
}

func (e *exam) master(iface string) string {
	target, _ := fs.ReadLink(e.machine.Files(), path.Join("sys/class/net", iface, "master"))
	return path.Base(target)
}

// ipv4Setting returns the value in effect, which is the greater of the interface's and that for all.
func (e *exam) ipv4Setting(iface, name string) int {
	own, _ := strconv.Atoi(e.read("proc/sys/net/ipv4/conf", iface, name))
	all, _ := strconv.Atoi(e.read("proc/sys/net/ipv4/conf/all", name))
	return max(own, all)
}

// checkDSCP gives only advice: many fabrics have one class, and a host cannot
// tell which class jobs use. A rail with dscp: 0 has made its choice.
func (e *exam) checkDSCP(ports []port) {
	var unmarked []string
	dscp, whose := 26, "26 is only a common choice"
	for _, p := range ports {
		probes := e.probesOn(p.Rail)
		marked := slices.ContainsFunc(probes, func(probe config.Probe) bool { return probe.SpecOn(p.Rail).DSCP != 0 })
		if !p.isRoCE() || p.DSCP != nil || marked || len(probes) == 0 {
			continue
		}
		unmarked = append(unmarked, p.Name)
		tos, _ := strconv.Atoi(e.read("sys/kernel/config/rdma_cm", p.chosen.Device, "ports", strconv.Itoa(p.chosen.Port.Number), "default_roce_tos"))
		if tos>>2 > 0 {
			dscp, whose = tos>>2, fmt.Sprintf("rdma_cm on %s uses %d", p.chosen.Device, tos>>2)
		}
	}
	if len(unmarked) > 0 {
		e.add(found(Advice, "dscp", "probes on %s carry no DSCP, so they miss the jobs' lossless class, if there is one", some(unmarked)).
			remedy("use the jobs' DSCP, which is their traffic class divided by 4; "+whose).setting("defaults: {dscp: %d}", dscp))
	}
}

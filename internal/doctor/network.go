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
func (c *checker) checkMTU(ports []verbsPort) {
	for _, p := range ports {
		info := p.choice.Info
		if p.MTU > info.MTU {
			f := c.advice("mtu", "%s has mtu: %d, but its port allows %d", p.Name, p.MTU, info.MTU)
			if p.isRoCE() && info.Interface != "" {
				f.remedy("if the switches carry such frames, raise the interface's MTU").
					command("ip link set dev %s mtu %d", quote(info.Interface), p.MTU+roceHeaders)
			}
		}
		if smaller := c.peersBelow(p.Name, info.MTU); len(smaller) > 0 {
			c.advice("mtu", "%s has MTU %d, and its links to %s a smaller one", p.Name, info.MTU, abbreviate(smaller)).
				remedy("give every node the same MTU: jobs that do not negotiate it fail on large messages")
		}
	}
}

// peersBelow names the peers with which the daemon agreed on less than mtu.
func (c *checker) peersBelow(rail string, mtu int) []string {
	var peers []string
	for _, link := range c.status.Links {
		if link.SrcRail == rail && link.PathMTU > 0 && link.PathMTU < mtu {
			peers = append(peers, link.Dst)
		}
	}
	slices.Sort(peers)
	return slices.Compact(peers)
}

// checkARP finds rails in one subnet that answer ARP for each other. A peer
// then sends to the wrong port, whose NIC drops what is not for its own GIDs.
func (c *checker) checkARP(ports []verbsPort) {
	var interfaces, settings []string
	var shared netip.Prefix
	for _, p := range ports {
		iface := p.choice.Info.Interface
		connectsByLID := p.choice.Port.InfiniBand && !c.needsCM(p)
		subnet, shares := c.sharedSubnet(p, ports)
		if connectsByLID || !shares || c.answersOnlyOwnARP(iface) || slices.Contains(interfaces, iface) {
			continue
		}
		shared = subnet
		interfaces = append(interfaces, iface)
		prefix := "net/ipv4/conf/" + iface + "/" // with slashes, since an interface's name may have dots
		settings = append(settings, quote(prefix+"arp_ignore=1"), quote(prefix+"arp_announce=2"))
		if c.ipv4Setting(iface, "rp_filter") == 1 { // or only the interface that has the route would answer at all
			settings = append(settings, quote(prefix+"rp_filter=2"))
		}
	}
	if len(interfaces) > 0 {
		c.problem("arp", "rails share the subnet %v, and ARP for one is also answered on %s, "+
			"so peers may send to the wrong port", shared, abbreviate(interfaces)).
			remedy("let each answer only for itself, and put the settings in /etc/sysctl.d").
			command("sysctl -w %s", strings.Join(settings, " "))
	}
}

func (c *checker) answersOnlyOwnARP(iface string) bool {
	ignore := c.ipv4Setting(iface, "arp_ignore")
	return ignore == 1 || ignore == 2 || c.ipv4Setting(iface, "arp_filter") > 0
}

// sharedSubnet returns the IPv4 subnet that a rail has in common with one on
// another interface, in the same VRF.
func (c *checker) sharedSubnet(p verbsPort, ports []verbsPort) (netip.Prefix, bool) {
	own := subnetOf(p)
	return own, slices.ContainsFunc(ports, func(other verbsPort) bool {
		here, there := p.choice.Info.Interface, other.choice.Info.Interface
		return here != there && own.Overlaps(subnetOf(other)) && c.master(here) == c.master(there)
	})
}

// subnetOf is invalid for a rail without IPv4. It asks the interface, since a
// rail that is pinned to a GID knows only its address.
func subnetOf(p verbsPort) netip.Prefix {
	own := p.choice.Info.Addresses
	for _, iface := range p.choice.Interfaces {
		for _, prefix := range iface.Addresses {
			if len(own) > 0 && own[0].Addr() == prefix.Addr() && prefix.Addr().Is4() {
				return prefix.Masked()
			}
		}
	}
	return netip.Prefix{}
}

func (c *checker) master(iface string) string {
	target, _ := fs.ReadLink(c.machine.Files(), path.Join("sys/class/net", iface, "master"))
	return path.Base(target)
}

// ipv4Setting returns the value in effect, which is the greater of the interface's and that for all.
func (c *checker) ipv4Setting(iface, name string) int {
	own, _ := strconv.Atoi(c.read("proc/sys/net/ipv4/conf", iface, name))
	all, _ := strconv.Atoi(c.read("proc/sys/net/ipv4/conf/all", name))
	return max(own, all)
}

// checkDSCP gives only advice: many fabrics have one class, and a host cannot
// tell which class jobs use. A rail with dscp: 0 has made its choice.
func (c *checker) checkDSCP(ports []verbsPort) {
	var unmarked []string
	dscp := 26
	origin := "26 is only a common choice"
	for _, p := range ports {
		probes := c.probesOn(p.Rail)
		marked := slices.ContainsFunc(probes, func(probe config.Probe) bool { return probe.SpecOn(p.Rail).DSCP != 0 })
		if !p.isRoCE() || p.DSCP != nil || marked || len(probes) == 0 {
			continue
		}
		unmarked = append(unmarked, p.Name)
		device, port := p.choice.Device, strconv.Itoa(p.choice.Port.Number)
		tos, _ := strconv.Atoi(c.read("sys/kernel/config/rdma_cm", device, "ports", port, "default_roce_tos"))
		if tos>>2 > 0 {
			dscp = tos >> 2
			origin = fmt.Sprintf("rdma_cm on %s uses %d", device, dscp)
		}
	}
	if len(unmarked) > 0 {
		f := c.advice("dscp", "probes on %s carry no DSCP, so they miss the jobs' lossless class, if there is one",
			abbreviate(unmarked))
		f.Remedy = "use the jobs' DSCP, which is their traffic class divided by 4; " + origin
		f.Setting = fmt.Sprintf("defaults: {dscp: %d}", dscp)
	}
}

// Package leafspine builds a routed fabric inside one guest: three leaves, two spines, and two
// Soft-RoCE hosts on each leaf. A switch is a network namespace that routes by ECMP, and each host has a daemon.
// Soft-RoCE works only in the first namespace, so the hosts share that, each with a routing table of its own.
package leafspine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// The size of the fabric. Everything is counted from 1.
const (
	Leaves       = 3
	Spines       = 2
	HostsPerLeaf = 2
	hosts        = Leaves * HostsPerLeaf
)

// Options suit the fabric, whose hosts share the guest's CPUs.
var Options = lab.Options{Guests: 1, CPUs: 2}

const (
	patience  = 3 * time.Minute
	directory = "/etc/rdmaprobed/"
	namesFile = directory + "switches.csv"
	// NamedSwitches is the line of config that gives the switches' addresses their names.
	NamedSwitches = "topology: {files: [" + namesFile + "]}"
)

// Fabric is the guest that has it. Its node is the first host's daemon.
type Fabric struct {
	*node.Node
	daemons node.Nodes
}

// Host is the name of a host, as in host21 for the first on leaf 2.
func Host(leaf, host int) string { return fmt.Sprintf("host%d%d", leaf, host) }

func eachHost(visit func(leaf, host int)) {
	for i := range hosts {
		visit(1+i/HostsPerLeaf, 1+i%HostsPerLeaf)
	}
}

// wiring is the script that makes the fabric, with the names of its addresses.
type wiring struct{ script, names strings.Builder }

func (w *wiring) run(format string, args ...any) { fmt.Fprintf(&w.script, format+"\n", args...) }

// addSwitch hashes the 5-tuple alone. The kernel's usual policy would take the hash of the sending socket.
func (w *wiring) addSwitch(name string, seed int) {
	w.run("ip netns add %s", name)
	w.run("ip netns exec %s sysctl -qw net.ipv4.ip_forward=1 net.ipv4.fib_multipath_hash_policy=3 "+
		"net.ipv4.fib_multipath_hash_fields=0x37 net.ipv4.fib_multipath_hash_seed=%d "+
		"net.ipv4.icmp_errors_use_inbound_ifaddr=1 net.ipv4.icmp_ratelimit=0", name, seed)
}

func (w *wiring) addPort(name, port, address string, more ...string) {
	w.run("ip -n %s -batch - <<END\naddress add %s/31 dev %s\nlink set %s up\n%s\nEND",
		name, address, port, port, strings.Join(more, "\n"))
	fmt.Fprintf(&w.names, "%s,%s,%s\n", address, name, port)
}

func (w *wiring) addLeaf(number int) {
	leaf, nextHops := fmt.Sprint("leaf", number), ""
	w.addSwitch(leaf, number)
	for s := 1; s <= Spines; s++ {
		spine, up, down := fmt.Sprint("spine", s), fmt.Sprint("up", s), fmt.Sprint("down", number)
		atLeaf, atSpine := fmt.Sprintf("198.19.%d.%d", number, 2*s), fmt.Sprintf("198.19.%d.%d", number, 2*s+1)
		w.run("ip -n %s link add %s type veth peer %s netns %s", leaf, up, down, spine)
		w.addPort(leaf, up, atLeaf)
		w.addPort(spine, down, atSpine, fmt.Sprintf("route add 198.18.%d.0/24 via %s", number, atLeaf))
		nextHops += " nexthop via " + atSpine
	}
	w.run("ip -n %s route add default%s", leaf, nextHops)
}

func (w *wiring) addHost(leaf, host int) {
	id, port := fmt.Sprint(10*leaf+host), fmt.Sprint("swp", host)
	gateway, address := fmt.Sprintf("198.18.%d.%d", leaf, 2*host), fmt.Sprintf("198.18.%d.%d", leaf, 2*host+1)
	w.run("ip -batch - <<END\nlink add h%[1]s type veth peer %[2]s netns leaf%[3]d\naddress add %[4]s/31 dev h%[1]s\n"+
		"link set h%[1]s up\nroute add default via %[5]s dev h%[1]s table %[1]s\n"+
		"rule add from %[4]s iif lo table %[1]s priority 10\nEND", id, port, leaf, address, gateway)
	w.addPort(fmt.Sprint("leaf", leaf), port, gateway)
	w.run("rdma link add rxe%s type rxe netdev h%s", id, id)
}

// Build makes the fabric in a guest, and starts lldpd on the leaves and the hosts.
func Build(ctx context.Context, guest *node.Node) (*Fabric, error) {
	var w wiring
	w.run("set -e\nmodprobe -a nf_tables veth\nmkdir -p /run/lldpd")
	for _, interfaces := range [...]string{"all", "default"} {
		w.run("sysctl -qw net.ipv4.conf.%[1]s.accept_local=1 net.ipv4.conf.%[1]s.rp_filter=0 "+
			"net.ipv4.conf.%[1]s.arp_ignore=1 net.ipv4.conf.%[1]s.arp_announce=2", interfaces)
	}
	for spine := 1; spine <= Spines; spine++ {
		w.addSwitch(fmt.Sprint("spine", spine), 100+spine)
	}
	for leaf := 1; leaf <= Leaves; leaf++ {
		w.addLeaf(leaf)
	}
	eachHost(w.addHost)
	// Each host's address is local to all, so the table of local addresses comes after the hosts' own.
	w.run("ip rule add table local priority 20\nip rule del priority 0")
	w.run("lldpd -I 'h*' >/dev/null 2>&1")
	for leaf := 1; leaf <= Leaves; leaf++ {
		w.run("printf 'configure system hostname leaf%[1]d\\nconfigure lldp tx-interval 10\\n' >/run/leaf%[1]d.conf\n"+
			"ip netns exec leaf%[1]d lldpd -I 'swp*' -O /run/leaf%[1]d.conf -u /run/leaf%[1]d.socket -p /run/leaf%[1]d.pid "+
			">/dev/null 2>&1", leaf)
	}
	if output, err := guest.Run(ctx, w.script.String()); err != nil {
		return nil, fmt.Errorf("build the fabric: %w\n%s", err, output)
	}
	return &Fabric{Node: guest}, guest.WriteFile(ctx, namesFile, []byte(w.names.String()))
}

// Start runs a daemon for each host, with some more lines of config. They probe latency only, on two paths.
func (f *Fabric) Start(ctx context.Context, more string) error {
	err := f.StartAllButFirst(ctx, more)
	f.daemons = append(f.daemons, f.Node)
	return errors.Join(err, f.StartDaemon(ctx))
}

// StartAllButFirst is Start for a caller that runs the first host's daemon, on the config that this writes.
func (f *Fabric) StartAllButFirst(ctx context.Context, more string) (err error) {
	shared := more + "\nprobes: [{name: small, op: write, size: 64, paths: 2, samples: 3}]\npeers:\n"
	eachHost(func(leaf, host int) {
		shared += fmt.Sprintf("  - {name: %s, address: 127.0.%d.%d}\n", Host(leaf, host), leaf, host)
	})
	eachHost(func(leaf, host int) {
		id, file := 10*leaf+host, directory+Host(leaf, host)+".yaml"
		config := shared + fmt.Sprintf("node: %s\ncontrol: {listen: 127.0.%d.%d, cm_port: 147%d}\n"+
			"rails: [{name: rail0, device: rxe%d}]\n", Host(leaf, host), leaf, host, id, id)
		if leaf == 1 && host == 1 {
			err = f.Configure(ctx, config)
			return
		}
		err = errors.Join(err, f.WriteFile(ctx, file, []byte(config)))
		daemon, failure := f.Guest.Start(ctx,
			fmt.Sprintf("%s --config.file %s --web.listen-address 127.0.%d.%d:99%d", f.Program, file, leaf, host, id))
		f.daemons, err = append(f.daemons, &node.Node{Guest: f.Guest, Daemon: daemon}), errors.Join(err, failure)
	})
	return err
}

// Stop ends the daemons.
func (f *Fabric) Stop(ctx context.Context) error {
	daemons := f.daemons
	f.daemons = nil
	return daemons.Stop(ctx)
}

// AwaitRails waits until every host's rail passes a check.
func (f *Fabric) AwaitRails(ctx context.Context, check func(api.Rail) bool) error {
	return lab.Await(ctx, patience, func() error {
		snapshot, err := f.Matrix(ctx, api.Query{})
		for i := 0; err == nil && i < len(snapshot.Nodes); i++ {
			if n := snapshot.Nodes[i]; n.Report == nil {
				err = fmt.Errorf("%s is silent: %+v", n.Name, n.Silence)
			} else if len(n.Report.Rails) != 1 || !check(n.Report.Rails[0]) {
				err = fmt.Errorf("%s has %+v", n.Name, n.Report.Rails)
			}
		}
		if err != nil {
			time.Sleep(time.Second) // each question takes the CPUs that the hosts share
		}
		return err
	})
}

// IsMapped reports whether a rail knows its switch port, and the way of each of its routes.
func IsMapped(rail api.Rail) bool {
	const paths = 2
	return len(rail.NIC.Cables) == 1 && len(rail.Traces.Routes) == paths*(hosts-1)
}

// Drop has switches drop the packets that they would forward. Each fault is a switch and an nftables match.
func (f *Fabric) Drop(ctx context.Context, faults map[string]string) (lab.Undo, error) {
	var apply, revert []string
	for name, match := range faults {
		apply = append(apply, fmt.Sprintf("ip netns exec %s nft 'add table ip fault; add chain ip fault forward "+
			"{ type filter hook forward priority 0; }; add rule ip fault forward %s drop'", name, match))
		revert = append(revert, fmt.Sprintf("ip netns exec %s nft delete table ip fault", name))
	}
	_, err := f.Run(ctx, strings.Join(apply, " && "))
	return func(ctx context.Context) error {
		_, err := f.Run(ctx, strings.Join(revert, " && "))
		return err
	}, err
}

// OnSwitches runs a command in every switch.
func (f *Fabric) OnSwitches(ctx context.Context, command string) error {
	_, err := f.Run(ctx, "set -e; for name in $(ls /run/netns); do ip netns exec $name "+command+"; done")
	return err
}

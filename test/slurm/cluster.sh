#!/bin/bash
# Builds a cluster around the test, which it then runs. It must start as root in new mount,
# network, UTS and PID namespaces, so that nothing outside sees it and it ends with the test.
#
#   cluster.sh DIRECTORY COMMAND...
#
# DIRECTORY has an etc/ with the configs. node1 to node3 are on leaf 1, and node4 to node6 on leaf 2.
# Rail R has the bridges rRleaf1, rRleaf2 and rRspine, and node N's cable ends at rRnodeN.
set -euo pipefail
work=$1
shift

(($$ == 1)) || {
	echo "cluster.sh: this would change the host; run it through go test -tags long" >&2
	exit 1
}

# All that is written goes to a new /run. The hooks read /etc, and write to /dev/log.
mount -t tmpfs tmpfs /run
mkdir -p /run/etc /run/dev/shm /run/state
cp -a /etc/{alternatives,passwd,group,nsswitch.conf,ld.so.cache} /run/etc
cp -r "$work"/etc/* /run/etc
mount --bind /run/etc /etc
for device in null zero random urandom; do
	touch "/run/dev/$device"
	mount --bind "/dev/$device" "/run/dev/$device"
done
ln -s /proc/self/fd /run/dev/fd
mount --rbind /run/dev /dev
hostname controller

add_bridge() { ip link add "$1" up type bridge; }

# Joins a bridge's new port to a host's new interface: PORT BRIDGE HOST INTERFACE ADDRESS
plug() {
	ip link add "$1" up master "$2" type veth peer name "$4" netns "$3"
	ip -n "$3" address add "$5" dev "$4"
	ip -n "$3" link set "$4" up
}

ip link set lo up
add_bridge mgmt
ip address add 203.0.113.100/24 dev mgmt
echo '203.0.113.100 controller' >/etc/hosts
for rail in 0 1; do
	add_bridge "r${rail}spine"
	for leaf in 1 2; do
		add_bridge "r${rail}leaf$leaf"
		ip link add "r${rail}up$leaf" up master "r${rail}leaf$leaf" type veth peer name "r${rail}down$leaf"
		ip link set "r${rail}down$leaf" up master "r${rail}spine"
	done
done
for number in {1..6}; do
	node=node$number leaf=$(((number + 2) / 3))
	ip netns add "$node"
	ip -n "$node" link set lo up
	plug "m$node" mgmt "$node" mgmt "203.0.113.$number/24"
	plug "r0$node" "r0leaf$leaf" "$node" rail0 "192.0.2.$number/24"
	plug "r1$node" "r1leaf$leaf" "$node" rail1 "198.51.100.$number/24"
	echo "203.0.113.$number $node" >>/etc/hosts
	mkdir "/run/spool-$node"
done
exec "$@"

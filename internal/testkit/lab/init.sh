#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of a guest. It lays a writable overlay over the host's root, sets up
# the networks and runs the agent, itself or through systemd. If the agent ends,
# the guest stops.
set -eu
: "${node:?comes from the kernel command line}" "${with_systemd:?likewise}"

/bin/busybox --install -s /bin
mkdir -p /proc /sys /host /writable /new
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount_9p() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,ro,cache=$1" "$2" "$3"; }

mount_9p loose root /host
mount -t tmpfs writable /writable
mkdir /writable/upper /writable/work
mount -t overlay -o lowerdir=/host,upperdir=/writable/upper,workdir=/writable/work root /new
mkdir -p /new/lib/modules /dev/shm /dev/pts
for dir in /new/run /new/tmp /dev/shm; do mount -t tmpfs tmpfs "$dir"; done
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mkdir -p /new/run/lab/share /new/run/lab/bin /new/run/lab/home
mount_9p loose modules /new/lib/modules
mount_9p none share /new/run/lab/share
cp /agent /new/run/lab/agent

hostname "node$node"
rm -f /new/etc/hostname /new/etc/hosts /new/etc/resolv.conf
echo "node$node" >/new/etc/hostname
cp /hosts /new/etc/hosts
: >/new/etc/resolv.conf
echo 'hosts: files' >/new/etc/nsswitch.conf

attach() {
	[ "$1" = "$2" ] || ip link set "$1" name "$2"
	ip address add "$3/24" dev "$2"
	ip link set "$2" up
}
ip link set lo up
attach eth0 eth0 10.0.2.15
attach eth1 rail0 "192.0.2.$node"
attach eth2 rail1 "198.51.100.$node"
attach eth3 mgmt "203.0.113.$node"

cat >/new/run/lab/main <<'END'
export HOME=/run/lab/home PATH=/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin
rdma link add rxe0 type rxe netdev rail0
rdma link add rxe1 type rxe netdev rail1
/run/lab/agent /dev/vport*p1 </dev/null
exit
END
for dir in proc sys dev; do mount --move "/$dir" "/new/$dir"; done
# The shell stays as process 1 to reap orphans.
$with_systemd || exec switch_root /new /bin/sh -e /run/lab/main

# The guest is a machine of its own, whatever the host is: no container, none of
# the host's disks or logs, and nothing to do as after a first boot or an update.
rm -f /new/.dockerenv /new/usr/sbin/policy-rc.d /new/etc/fstab /new/etc/crypttab /new/etc/machine-id
printf '%032x\n' "$node" >/new/etc/machine-id
touch /new/etc/.updated /new/var/.updated
units=/new/run/systemd/system
mkdir -p "$units" /new/run/systemd/journald.conf.d
printf '[Journal]\nStorage=volatile\n' >/new/run/systemd/journald.conf.d/lab.conf
# These would rename interfaces, apply the host's settings or only cost time.
for unit in apparmor systemd-binfmt systemd-journal-flush systemd-modules-load systemd-networkd-wait-online \
	systemd-random-seed systemd-sysctl systemd-timesyncd \
	systemd-tmpfiles-setup systemd-udev-trigger systemd-udevd systemd-update-utmp; do
	ln -s /dev/null "$units/$unit.service"
done
cat >"$units/lab.service" <<'END'
[Unit]
DefaultDependencies=no
Wants=sysinit.target
After=sysinit.target
FailureAction=poweroff-immediate

[Service]
ExecStart=/bin/sh -e /run/lab/main
StandardOutput=journal+console
END
exec switch_root /new /lib/systemd/systemd --unit=lab.service

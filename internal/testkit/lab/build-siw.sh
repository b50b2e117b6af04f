#!/bin/bash
# Builds siw for a Debian kernel, from Debian's source of it.
#
#   build-siw.sh KERNEL_RELEASE MODULE
set -euo pipefail
release=$1 module=$2
version=${release%-amd64}

scratch=$module.partial
rm -rf "$scratch"
mkdir -p "$scratch/siw"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# These are unpacked and not installed, which needs no root and brings no kernel to this machine.
apt-get download -qq "linux-headers-$release" "linux-headers-$version-common" "linux-kbuild-$version" \
	"linux-source-${version%.*}"
for package in ./*.deb; do dpkg-deb --extract "$package" root; done
tar -xf root/usr/src/linux-source-*.tar.xz -C siw --strip-components=5 --wildcards '*/drivers/infiniband/sw/siw/*'

headers=$scratch/root/usr/src/linux-headers-$release
sed -i "s|/usr/src/|$scratch/root/usr/src/|" "$headers/Makefile"
make -s -C "$headers" M="$scratch/siw" CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= modules
strip --strip-debug siw/siw.ko
mv siw/siw.ko "$module"

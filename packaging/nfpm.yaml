# For scripts/package, which stages the sources named here and sets the variables.
name: rdmaprobed
version: ${VERSION}
version_schema: none
release: "1"
arch: ${ARCH}
maintainer: ${MAINTAINER}
section: net
priority: optional
description: |-
  RDMA latency, bandwidth and connection prober for Prometheus
  A daemon for every node of an InfiniBand or RoCE cluster. It keeps queue
  pairs open to its peers, probes them on a schedule, and tells whether the
  network is at fault, and which part of it.

contents:
  - {src: usr/bin/rdmaprobed, dst: /usr/bin/rdmaprobed}
  - {src: usr/libexec/rdmaprobed, dst: /usr/libexec/rdmaprobed, type: tree}
  - {src: usr/lib/sysusers.d/rdmaprobed.conf, dst: /usr/lib/sysusers.d/}
  - {src: usr/share/bash-completion/completions/rdmaprobed, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/doc/rdmaprobed, dst: /usr/share/doc/rdmaprobed, type: tree}
  - {src: usr/share/man/man1/rdmaprobed.1.gz, dst: /usr/share/man/man1/}
  - {dst: /etc/rdmaprobed, type: dir}
  - {src: packaging/rdmaprobed.yaml, dst: /etc/rdmaprobed/rdmaprobed.yaml, type: config|noreplace, file_info: {mode: 0644}}

  - {packager: deb, src: usr/lib/systemd/system/*, dst: /lib/systemd/system/}
  - {packager: deb, src: usr/share/zsh/site-functions/_rdmaprobed, dst: /usr/share/zsh/vendor-completions/}
  - {packager: deb, src: changelog.Debian.gz, dst: /usr/share/doc/rdmaprobed/, file_info: {mode: 0644}}

  - {packager: rpm, src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {packager: rpm, src: usr/share/zsh/site-functions/_rdmaprobed, dst: /usr/share/zsh/site-functions/}

# The least versions are those that scripts/check-symbols holds the binary to.
overrides:
  deb:
    depends:
      - libc6 (>= 2.34)
      - libibverbs1 (>= 35)
      - librdmacm1 (>= 35)
      - ibverbs-providers
      - passwd
      - systemd | systemd-sysusers
    recommends: [rdma-core]
    suggests: [libfabric1, libpsm2-2]
    scripts: {postinstall: packaging/deb/postinst, preremove: packaging/deb/prerm, postremove: packaging/deb/postrm}
  rpm:
    depends: [glibc >= 2.34, libibverbs >= 35, librdmacm >= 35, systemd]
    recommends: [rdma-core]
    suggests: [libfabric, libpsm2]
    scripts: {postinstall: packaging/rpm/post, preremove: packaging/rpm/preun, postremove: packaging/rpm/postun}

rpm:
  buildhost: localhost

//go:build lab

package install

import (
	"path/filepath"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// dpkg would spend most of its time under emulation on the host's other packages
// and their triggers, so its database is cut down to those that ours may depend on.
const forgetOtherPackages = `
	mkdir -p /tmp/dpkg/{info,updates}
	cd /var/lib/dpkg
	awk -v RS= -v ORS='\n\n' '$2 ~ /^(libc6|libibverbs1|librdmacm1|ibverbs-providers|passwd|systemd)$/' \
		status >/tmp/dpkg/status
	cp info/{format,{passwd,systemd,{libc6,libibverbs1,librdmacm1,ibverbs-providers}:amd64}.list} /tmp/dpkg/info
	mount --bind /tmp/dpkg /var/lib/dpkg
	`

// findTraces prints what the guest has under our name, other than the lab's own
// files and dpkg's log. The places are those that an installation can reach.
const findTraces = `shopt -s nullglob; printf '%s\n' \
	/etc/*rdmaprobed* /etc/systemd/system/{,*/}*rdmaprobed* /run/*rdmaprobed* \
	/var/lib/{,dpkg/info/,systemd/*/}*rdmaprobed* \
	/usr/{,local/}{bin,libexec,lib/systemd/system,lib/sysusers.d}/*rdmaprobed* \
	/usr/{,local/}share/{doc,man/man1,bash-completion/completions,zsh/*}/*rdmaprobed*
	systemctl list-units --all --no-legend '*rdmaprobed*'
	grep -l '^rdmaprobed$' /proc/[0-9]*/comm 2>/dev/null || true
	`

const findAccounts = "grep rdmaprobed /etc/{passwd,group,shadow,gshadow} || true"

const (
	stateDirectory = "/var/lib/rdmaprobed"
	// oldHistory stands for another node's, which the daemon leaves alone.
	oldHistory = stateDirectory + "/retired/history"
)

func wantStateDirectory(t *testing.T, n *node.Node) {
	t.Helper()
	want(t, run(t, n, "stat -c '%U:%G %a' "+stateDirectory), "rdmaprobed:rdmaprobed 700")
}

func installDeb(t *testing.T, n *node.Node) {
	run(t, n, forgetOtherPackages+"dpkg --install /run/lab/bin/current.deb")
	want(t, property(t, n, "ActiveState,UnitFileState"), "inactive", "disabled")
	wantStateDirectory(t, n)
}

func upgradeDeb(t *testing.T, n *node.Node) { upgrade(t, n, "dpkg --install /run/lab/bin/next.deb") }

func upgrade(t *testing.T, n *node.Node, command string) {
	probeItself(t, n)
	before := property(t, n, "MainPID")
	run(t, n, "install -D /dev/null "+oldHistory)
	run(t, n, command)
	run(t, n, "test -f "+oldHistory)
	want(t, run(t, n, "cat "+configFile), "peers: ["+n.Name+"]")
	if after := property(t, n, "MainPID"); after == before || after == "0" {
		t.Errorf("the daemon was process %s, and is %s", before, after)
	}
	want(t, property(t, n, "UnitFileState"), "enabled")
	awaitLinks(t, n)
}

func removeAndPurgeDeb(t *testing.T, n *node.Node) {
	want(t, run(t, n, findTraces+findAccounts), "/usr/bin/rdmaprobed", "/etc/rdmaprobed",
		"multi-user.target.wants", "/comm", "/etc/passwd", "/etc/group")
	run(t, n, "dpkg --remove rdmaprobed")
	run(t, n, "test -f "+oldHistory)
	run(t, n, "dpkg --purge rdmaprobed")
	if left := run(t, n, findTraces+findAccounts); left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

// serve does what docs/install.md says to do once the files are in place.
func serve(t *testing.T, n *node.Node) {
	probeItself(t, n)
	run(t, n, "systemd-sysusers rdmaprobed.conf; systemctl enable --now rdmaprobed; systemctl reload rdmaprobed")
	awaitLinks(t, n)
}

func installTarball(t *testing.T, n *node.Node) {
	run(t, n, "tar -xf /run/lab/bin/current.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir")
	serve(t, n)
	want(t, property(t, n, "ExecStart"), "/usr/local/bin/rdmaprobed")
	wantStateDirectory(t, n)
}

// rpmLife runs the scriptlets under Debian's rpm, which knows of no dependency.
func rpmLife(t *testing.T, n *node.Node) {
	run(t, n, "systemctl disable --now rdmaprobed; /run/lab/bin/uninstall /usr/local; "+
		"rm -r /etc/rdmaprobed "+stateDirectory+"; userdel rdmaprobed; systemctl daemon-reload")
	if left := run(t, n, findTraces+findAccounts); left != "" {
		t.Fatalf("the tarball's removal left:\n%s", left)
	}

	run(t, n, "rpm --install --nodeps /run/lab/bin/current.rpm")
	want(t, property(t, n, "ActiveState,UnitFileState"), "inactive", "disabled")
	wantStateDirectory(t, n)
	probeItself(t, n)
	run(t, n, "systemctl enable --now rdmaprobed")
	awaitLinks(t, n)
	upgrade(t, n, "rpm --upgrade --nodeps /run/lab/bin/next.rpm")
	run(t, n, "rpm --erase rdmaprobed; rm "+configFile+".rpmsave; rmdir /etc/rdmaprobed")
	run(t, n, "rm "+oldHistory+"; rm -r "+stateDirectory)
	if left := run(t, n, findTraces); left != "" {
		t.Errorf("left behind, beside the edited config, the history and the user:\n%s", left)
	}
}

// installFromClone installs the last commit in both ways, and removes the clone.
func installFromClone(t *testing.T) (staged, goInstalled string) {
	dir := t.TempDir()
	onHost(t, `git clone --quiet "$1" "$2/clone"; cd "$2/clone"
		make install PREFIX=/opt/prober DESTDIR="$2/staged"
		GOBIN=$2 go install ./cmd/rdmaprobed
		cd ..; rm -rf clone; tar -cf staged.tar -C staged opt`, checkout, dir)
	return filepath.Join(dir, "staged.tar"), filepath.Join(dir, "rdmaprobed")
}

func makeInstall(t *testing.T, n *node.Node) {
	probeItself(t, n)
	run(t, n, `tar -xf /run/lab/bin/make-install.tar -C /; systemd-sysusers /opt/prober/lib/sysusers.d/rdmaprobed.conf
		systemctl enable --now /opt/prober/lib/systemd/system/rdmaprobed.service; systemctl reload rdmaprobed`)
	awaitLinks(t, n)
	want(t, property(t, n, "ExecStart"), "/opt/prober/bin/rdmaprobed")
	run(t, n, "systemctl disable --now rdmaprobed")
}

func goInstall(t *testing.T, n *node.Node) {
	n.Program = "/run/lab/bin/go-installed"
	testkit.Check(t, n.StartDaemon(t.Context()))
	awaitLinks(t, n)
	testkit.Check(t, n.StopDaemon(t.Context()))
}

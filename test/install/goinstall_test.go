//go:build lab && long

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// goInstallFromGit commits the checkout's files to a new repository, tags them,
// and installs that version as a user would. Git takes the repository for the
// public one, and the dependencies come from the module cache, so nothing is downloaded.
//
// The installation has a module cache of its own, which keeps the made-up version
// out of the user's. That cache's path is fixed, so that the build cache serves the next run.
// Go's index of modules is off, since it takes the files at such a path never to change.
const goInstallFromGit = `
	checkout=$(realpath "$1") repository=$2/repository version=$3 module=github.com/rdmaprobed/rdmaprobed
	git init --quiet "$repository"
	git -C "$checkout" ls-files -z --cached --others --exclude-standard |
		tar -c -C "$checkout" --null --ignore-failed-read --files-from - | tar -x -C "$repository"
	cd "$repository"
	git add --all
	git -c user.name=test -c user.email=test@example.org commit --quiet --message release
	git tag "$version"
	cd ..

	downloads=$(go env GOMODCACHE)/cache/download
	export GOMODCACHE=$checkout/bin/.modules
	rm -rf "$GOMODCACHE"
	trap 'rm -rf "$GOMODCACHE"' EXIT
	export GOBIN=$2 GOFLAGS=-modcacherw GOPROXY=file://$downloads GONOPROXY=$module GOSUMDB=off GOTOOLCHAIN=local
	export GODEBUG=goindex=0
	export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0=url.file://$repository.insteadOf GIT_CONFIG_VALUE_0=https://$module
	go install "$module/cmd/rdmaprobed@$version"
`

func TestGoInstallGivesADaemonThatRunsAndNamesItsVersion(t *testing.T) {
	const version = "0.987.6"
	dir := t.TempDir()
	onHost(t, goInstallFromGit, checkout, dir, "v"+version)
	program := filepath.Join(dir, "rdmaprobed")
	want(t, onHost(t, `"$1" --version`, program), version)

	config := filepath.Join(dir, "config.yaml")
	testkit.Check(t, os.WriteFile(config, loopbackConfig(t), 0o600))
	web := testkit.FreeAddress(t)
	daemon := exec.CommandContext(t.Context(), program, "--config.file", config, "--web.listen-address", web)
	daemon.Stderr = t.Output()
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() }) // it reports the cancellation
	awaitLoopbackLinks(t, web)
}

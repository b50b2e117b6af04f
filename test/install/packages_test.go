//go:build lab

package install

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLintianFindsNoErrorButTheMissingLicence(t *testing.T) {
	t.Parallel()
	// It fails for that error, and so must have run for this to pass.
	got := onHost(t, `{ lintian "$1" || true; } 2>&1 | grep '^E:\|manual-page\|groff\|whatis'`, built(t, current).deb)
	if got != "E: rdmaprobed: no-copyright-file" {
		t.Errorf("lintian says:\n%s", got)
	}
}

func TestTheRPMProtectsTheConfigAndNamesItsLibraries(t *testing.T) {
	t.Parallel()
	rpm := built(t, current).rpm
	want(t, onHost(t, `rpm --query --package --queryformat '[%{FILENAMES} %{FILEFLAGS:fflags}\n]' "$1"`, rpm),
		configFile+" cn\n", "/usr/lib/systemd/system/rdmaprobed.service",
		"/usr/libexec/rdmaprobed/reload", "/usr/share/zsh/site-functions/_rdmaprobed",
		"/usr/libexec/rdmaprobed/slurm-healthcheck", "/usr/libexec/rdmaprobed/slurm-epilog",
		"/packaging/nhc/rdmaprobed.conf", "/packaging/node-problem-detector/rdmaprobed.json")
	want(t, onHost(t, `rpm --query --package --requires --scripts "$1"`, rpm),
		"glibc >= 2.34", "libibverbs >= 35", "librdmacm >= 35", "systemd-sysusers", "try-restart")
}

func TestASymbolTooNewForTheOldestSystemIsRefused(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "program")
	onHost(t, `gcc -o "$1" -x c - <<<$'#include <stdlib.h>\nint main(void) { return arc4random(); }'`, program)
	output, err := exec.Command(checkout+"/scripts/package", program, "1.0.0", t.TempDir()).CombinedOutput()
	if err == nil {
		t.Error("it was packed")
	}
	want(t, string(output), "needs GLIBC_2.36", "arc4random")
}

func TestTheManPageAndCompletionsKnowEveryCommand(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	onHost(t, `tar -xf "$1" -C "$2" --strip-components=1`, built(t, current).tarball, root)
	complete := func(words ...string) []string {
		return strings.Fields(onHost(t,
			`PATH=$1/bin:$PATH; source "$1/share/bash-completion/completions/rdmaprobed"; shift
			COMP_WORDS=(rdmaprobed "$@") COMP_CWORD=$#; _rdmaprobed rdmaprobed
			echo "${COMPREPLY[@]}"`, append([]string{root}, words...)...))
	}
	commands := strings.Fields(onHost(t,
		`"$1/bin/rdmaprobed" --help | sed -n '/^Commands:/,$s/^\([a-z][a-z-]*\).*/\1/p'`, root))
	if got := complete(""); !slices.Equal(got, commands) || !slices.Contains(got, "probe") {
		t.Errorf("the commands complete as %q, want %q", got, commands)
	}
	if got := complete("probe", "node2", "--swe"); !slices.Equal(got, []string{"--sweep"}) {
		t.Errorf("--swe completes as %q", got)
	}
	page := onHost(t, `LC_ALL=C man --local-file "$1/share/man/man1/rdmaprobed.1.gz"`, root)
	want(t, page, append(commands, "--sweep", "--web.listen-address", "/usr/local/share/doc/rdmaprobed/")...)
}

func TestUninstallRemovesEveryFileThatInstallMade(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	onHost(t, checkout+`/scripts/install "$1" /opt/prober "$2"`, built(t, current).binary, root)
	want(t, onHost(t, `cat "$1"/opt/prober/lib/systemd/system/*`, root),
		"exec /opt/prober/bin/rdmaprobed ", "=/opt/prober/libexec/rdmaprobed/reload ")
	left := onHost(t, checkout+`/scripts/uninstall /opt/prober "$1"; find "$1" -type f -o -name '*rdmaprobed*'`, root)
	if left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestVersionsRiseWithEachCommitAndTag(t *testing.T) {
	t.Parallel()
	repository := t.TempDir()
	onHost(t, `install -D "$1/scripts/version" "$2/scripts/version"; cd "$2"; git init --quiet; git add .`,
		checkout, repository)
	const commit = "git -c user.name=test -c user.email=test@example.org commit --quiet --allow-empty --message step"
	last := "0"
	for _, step := range []struct{ command, prefix string }{
		{commit, "0.0.0+1.g"},
		{commit, "0.0.0+2.g"},
		{"git tag v1.2.0-rc1", "1.2.0~rc1"},
		{commit, "1.2.0~rc1+1.g"},
		{"git tag v1.2.0", "1.2.0"},
		{commit, "1.2.0+1.g"},
	} {
		version := onHost(t, `cd "$1"; `+step.command+"; scripts/version", repository)
		if !strings.HasPrefix(version, step.prefix) {
			t.Errorf("after %s: got %s, want %s", step.command, version, step.prefix)
		}
		onHost(t, `dpkg --compare-versions "$1" lt "$2"
			[[ $(rpm --eval "%{lua: print(rpm.vercmp('$1', '$2'))}") == -1 ]]`, last, version)
		last = version
	}
}

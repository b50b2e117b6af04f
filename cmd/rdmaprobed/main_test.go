package main

import (
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

func TestHelpAndVersionGoToStandardOutput(t *testing.T) {
	t.Parallel()
	execute(t, "--version").exits(0).prints("rdmaprobed, version devel")
	execute(t, "--help").exits(0).prints("check-config", "status", "probe", "--config.file", "Exit status",
		"rdmaprobed run --help")
	execute(t, "run", "--help").exits(0).prints("--web.listen-address", "--web.config.file", "web.systemd-socket",
		"--log.level", "--log.format")
	execute(t, "probe", "-h").exits(0).prints("--kind", "--max-duration", "--dst-rail", "sweep", "force")
}

func TestAUsageErrorIsOneLineAndStatus2(t *testing.T) {
	t.Parallel()
	execute(t, "prob").complains(2, `"prob" is not a command`, "see rdmaprobed --help")
	execute(t, "probe").complains(2, "peer", "see rdmaprobed probe --help")
	execute(t, "status", "--jsno").complains(2, "--jsno", "see rdmaprobed status --help")
	execute(t, "check-config", "--rails", "1000").complains(2, "--rails: value out of range")
	newNode(t, oneRail).daemon("--log.level=loud").start().complains(2, "loud", "see rdmaprobed run --help")
	newNode(t, oneRail).status("--nodes", "a[1-").complains(2, "--nodes")
}

func TestCheckConfigPrintsAConfigThatMeansTheSame(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Glob("../../configs/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatal("no example configs", err)
	}
	for _, example := range examples {
		effective := execute(t, "check-config", "--strict", example).exits(0).prints("bandwidth_share").stdout.String()
		again := execute(t, "check-config", "--config.file", writeConfig(t, effective)).exits(0)
		if again.stdout.String() != effective {
			again.fatal("to print what it was given, for %s", example)
		}
	}
	execute(t, "check-config", writeConfig(t, `peers: ["n[1-2].invalid"]`)).exits(0).prints("n1.invalid", "n2.invalid")
}

func TestABadConfigIsOneLineWithItsPlace(t *testing.T) {
	t.Parallel()
	misspelt := writeConfig(t, "peers: [127.0.0.1]\nlimits:\n  qps_per_rial: 5\n")
	wrongType := writeConfig(t, "peers: [127.0.0.1]\nlimits: {qps_per_rail: [5]}\n")
	missing := filepath.Join(t.TempDir(), "missing.yaml")
	for file, want := range map[string][]string{
		misspelt:  {misspelt + ":3: ", "qps_per_rial", "qps_per_rail"},
		wrongType: {wrongType + ":2: ", "qps_per_rail"},
		missing:   {missing + ": no such file", "check the path"},
	} {
		n := newNode(t)
		n.file = file
		n.daemon().start().complains(1, want...)
		n.probe("a").complains(1, want...)
		execute(t, "check-config", file).complains(1, want...)
	}
}

func TestAnEmptyValueIsAUsageError(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, noProbes)
	for command, flags := range map[string][]string{
		"diagnose": {"--since", "--until", "--nodes", "--snapshot"},
		"status":   {"--since", "--rail", "--probe"},
		"matrix":   {"--until", "--group"},
	} {
		for _, flag := range flags {
			execute(t, command, "--url", n.web, flag, "").complains(2, flag+" is empty")
		}
	}
	n.probe("a", "--rail=").complains(2, "--rail is empty")
	execute(t, "check-config", "").complains(2, "<file> is empty")
	n.run("--web.config.file=")
}

func TestSnapshotDashReadsStandardInput(t *testing.T) {
	t.Parallel()
	url := newNode(t).web // nothing listens there
	for _, flag := range [][]string{{"--snapshot", "-"}, {"--snapshot=-"}} {
		p := prepare(t, append([]string{"diagnose", "--url", url}, flag...)...)
		p.cmd.Stdin = strings.NewReader(`{"format": 1, "time": "2026-01-02T03:15:00Z", "nodes": [{"name": "a"}]}`)
		p.start().exits(2).prints("0 of ")
	}
}

func TestATimeMayStartWithADash(t *testing.T) {
	t.Parallel()
	newNode(t).diagnose("--since", "-5m", "--until", "-1h").complains(2, "until is before since")
}

func TestAPlainBuildIsNamedAfterItsModuleVersion(t *testing.T) {
	t.Parallel()
	for recorded, want := range map[string]string{"v1.2.3": "1.2.3", "(devel)": "devel", "": "devel"} {
		if got := moduleVersion(&debug.BuildInfo{Main: debug.Module{Version: recorded}}); got != want {
			t.Errorf("%q: got %q, want %q", recorded, got, want)
		}
	}
}

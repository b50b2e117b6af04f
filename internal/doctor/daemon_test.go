package doctor

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const secret = "0123456789abcdef0123456789abcdef"

func TestAnInstalledUnitIsJudgedBeforeItRuns(t *testing.T) {
	for properties, want := range map[string]string{
		"PrivateDevices=yes": `printf '[Service]\nPrivateDevices=no\n' ` +
			`>/etc/systemd/system/rdmaprobed.service.d/zz-PrivateDevices.conf`,
		"ActiveState=failed":    "rdmaprobed.service has failed",
		"SubState=auto-restart": "rdmaprobed.service has failed",
	} {
		m := newMachine(t, first)
		m.installUnit(properties)
		m.examine(alone).is("unfit", want, "1 problem")
	}

	m := newMachine(t, first)
	m.installUnit()
	m.examine(alone).is("fit", "run: systemctl enable --now rdmaprobed")
	m.modes[cmNode] = fileInfo{mode: 0o660, gid: 44}
	m.examine(alone).is("unfit", "rdmaprobed.service (user rdmaprobed) may not open /dev/infiniband/rdma_cm")
	m.examine(alone + "probes: [{name: small, kind: latency}]").is("fit")
	m.installUnit("SupplementaryGroups=44")
	m.examine(alone).is("fit")
	delete(m.outputs, "id")
	m.examine(alone).is("unfit", "who does not exist", "run: useradd")
}

func TestTheSecretMustBeReadableByTheDaemonAndNobodyElse(t *testing.T) {
	m, file := newMachine(t), writeFile(t, secret)
	m.installUnit()
	config := alone + tcpRail + "control: {secret_file: " + file + "}"
	m.modes[file] = fileInfo{mode: 0o640}
	m.examine(config).is("unfit", "run: chgrp 54321 "+file)
	m.modes[file] = fileInfo{mode: 0o640, hasACL: true}
	m.examine(config).is("fit")
	m.modes[file] = fileInfo{mode: 0o644}
	m.examine(config).is("fit", "advice secret every user may read")
	m.modes["/"] = fileInfo{mode: 0o700}
	m.examine(config).is("unfit", "let that user enter /")
}

func TestAPortsHolderIsToldFromTheDaemonWithoutPrivileges(t *testing.T) {
	m := newMachine(t)
	m.listen(daemonUser)
	m.addProcess("80", program, daemonUser, "unlimited", "--config.file", "x", "probe", "b")
	m.examine(alone+tcpRail).is("unfit", "TCP port 14792 is held by a program of user 54321")
	delete(m.files, "proc/1/status") // as hidepid has it
	m.examine(alone + tcpRail).is("unknown")
	m.addProcess("90", program, daemonUser, "unlimited", "--config.file=/x", "--log.level", "debug")
	m.examine(aloneAndAnswering(t)+tcpRail).
		is("fit", "process 90 runs, but its own view is missing", "started with another file, /x")
}

func TestADaemonWhoseBinaryIsRenamedIsStillTheDaemon(t *testing.T) {
	m := newMachine(t)
	m.runDaemon("unlimited", api.Status{})
	m.addProcess("90", "prober", daemonUser, "unlimited")
	m.examine(aloneAndAnswering(t)+tcpRail).is("unfit", "is held by prober")
	m.addProcess("self", "prober", 0, "65536")
	m.examine(aloneAndAnswering(t)+tcpRail).is("fit", "it is running")
}

func TestWhatOnlyTheDaemonKnowsIsPassedOn(t *testing.T) {
	m := newMachine(t, first)
	m.runDaemon("unlimited", api.Status{Rails: []api.RailStatus{{Name: "mlx5_0", Detail: "it is sandboxed; free it"}}})
	m.examine(aloneAndAnswering(t)).is("unfit", "its rail mlx5_0 is down: it is sandboxed fix: free it")
	m.runDaemon("unlimited", api.Status{Problems: []string{"no device"}})
	m.examine(aloneAndAnswering(t)).is("unfit", "it says: no device")
	m.runDaemon("unlimited", api.Status{Links: []probe.LinkStatus{{State: probe.Down}, {State: probe.Up}}})
	m.examine(aloneAndAnswering(t)).is("fit", "advice daemon 1 of its 2 links are down")
}

func TestABadConfigRaisesNoAlarmOverTheDefaults(t *testing.T) {
	newMachine(t).examine(tcpRail).
		is("unfit", "there are no peers", "advice devices this host has no RDMA", "1 problem")
}

func TestAMissingPeerFileIsNotTakenForAMissingConfig(t *testing.T) {
	newMachine(t).examine("peer_files: [no_such.txt]").is("unfit", "no_such.txt").lacks("run: ")
}

func TestListeningOnAnotherHostsAddressIsAProblem(t *testing.T) {
	newMachine(t).examine(alone+tcpRail+`control: {listen: "192.0.2.9:14792"}`).
		is("unfit", "not an address of this host")
}

func TestAQuotedWordReachesTheShellUnchanged(t *testing.T) {
	for _, word := range []string{"plain/word", "", "two words", `it's "$HOME"; ` + "`true`", "*"} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+quote(word)).Output()
		if err != nil || strings.TrimSpace(string(got)) != "["+word+"]" {
			t.Errorf("%q became %s: %v", word, got, err)
		}
	}
}

func TestWhatTheDaemonSeesOfThisNodeMakesItUnfit(t *testing.T) {
	link := func(state probe.State, reason probe.Reason) probe.LinkStatus {
		return probe.LinkStatus{State: state, Reason: reason}
	}
	m, config := newMachine(t), aloneAndAnswering(t)+tcpRail
	m.runDaemon("unlimited", api.Status{Links: []probe.LinkStatus{link(probe.Down, probe.Timeout), link(probe.Up, "")}})
	m.examine(config).is("fit", "1 of its 2 links are down")

	port := triage.Place{Scope: triage.ScopeRail, Node: "me", Rail: "r0"}
	m.findings = []triage.Finding{{Place: port, Summary: "me r0 loses packets", Next: "ssh me rdmaprobed probe b"}}
	m.examine(config).is("unfit", "me r0 loses packets", "ssh me rdmaprobed probe b")
	m.findings[0].Place = triage.Place{Scope: triage.ScopeFabric}
	m.examine(config).is("fit", "advice findings")

	m.findings[0].Place = triage.Place{Scope: triage.ScopePair, Src: "b", Dst: "me"}
	m.examine(config).is("fit", "advice findings")
	m.findings[0].Cause = api.DuplicateAddress
	m.examine(config).is("unfit", "problem findings")

	m.findings, m.status.Links = nil, m.status.Links[:1]
	m.examine(config).is("unfit", "1 of its 1 link")
}

package doctor

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMemlockIsJudgedForTheDaemonAndNotForTheShell(t *testing.T) {
	m := newMachine(t, first) // root's shell has 64 KiB, and needs none
	m.examine(alone).is("fit", "may lock any amount")
	m.write("proc/self/uid_map", "0 100000 65536")
	m.examine(alone).is("unfit", "this shell (user root) may lock only 64 KiB",
		"run: prlimit --pid 7 --memlock=unlimited")
	m.examine(alone + tcpRail).is("fit").lacks("memlock")

	m.installUnit()
	m.examine(alone).is("fit")
	m.installUnit("LimitMEMLOCKSoft=32768")
	m.examine(alone).is("unfit", "rdmaprobed.service (user rdmaprobed) may lock only 32 KiB", "zz-LimitMEMLOCK.conf")
	m.runDaemon("1073741824", api.Status{})
	m.examine(aloneAndAnswering(t)).is("fit", "may lock 1 GiB")
}

func TestMemlockThatHasSufficedIsOnlyAdvice(t *testing.T) {
	m := newMachine(t, first)
	m.runDaemon("65536", api.Status{Links: []probe.LinkStatus{{State: probe.Up}}})
	m.examine(aloneAndAnswering(t)).is("fit", "advice memlock")
	m.runDaemon("65536", api.Status{Links: []probe.LinkStatus{{State: probe.Up}, {State: probe.Pending}}})
	m.examine(aloneAndAnswering(t)).is("unfit", "run: prlimit --pid 90 --memlock=unlimited")
}

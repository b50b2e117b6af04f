package doctor

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// checkMemlock compares the daemon's limit on locked memory with what the config needs.
func (e *exam) checkMemlock() {
	rails := make([]plan.Rail, len(e.rails))
	for i, r := range e.rails {
		rails[i] = plan.Rail{Rail: r.Rail, Info: probe.PortInfo{
			BytesPerSecond: r.info.BytesPerSecond, LinkLayer: r.info.LinkLayer,
			Multipath: r.info.Multipath, SendOnly: r.info.Ops == transport.Send,
		}}
	}
	need, a := plan.Of(e.config, e.self.Name, rails).LockedBytes, e.account
	say := func(level Level, allowed string) Finding {
		return found(level, "memlock", "the config needs up to %s of locked memory, and %s may lock %s", format.Size(need), a.who, allowed)
	}
	switch {
	case need == 0:
	case a.overridesMemlock || a.memlock == unlimited:
		e.add(say(OK, "any amount"))
	case a.memlock >= need:
		e.add(say(OK, format.Size(a.memlock)))
	case e.allLinksUp(): // the need is an upper bound, and this device takes less
		e.add(e.raiseMemlock(say(Advice, format.Size(a.memlock)+", which has been enough so far")))
	default:
		e.add(e.raiseMemlock(say(Problem, "only "+format.Size(a.memlock))))
	}
}

func (e *exam) allLinksUp() bool {
	return e.status != nil && api.Health(*e.status) == api.Healthy &&
		!slices.ContainsFunc(e.status.Links, func(l probe.LinkStatus) bool { return l.State != probe.Up })
}

func (e *exam) raiseMemlock(f Finding) Finding {
	if e.daemon.unit != "" {
		return f.remedy("give the unit LimitMEMLOCK=infinity").command("%s", overrideUnit("LimitMEMLOCK", "infinity"))
	}
	return f.remedy("raise RLIMIT_MEMLOCK; to keep it so, start the daemon with LimitMEMLOCK=infinity, `ulimit -l unlimited` or CAP_IPC_LOCK").
		command("prlimit --pid %s --memlock=unlimited", e.account.limitsOf)
}

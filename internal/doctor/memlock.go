package doctor

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// checkMemlock compares the daemon's limit on locked memory with what the config needs.
func (c *checker) checkMemlock() {
	need := plan.Of(c.config, c.self.Name, c.rails).LockedBytes
	add := func(level Level, allowed string) *Finding {
		const detail = "the config needs up to %s of locked memory, and %s may lock %s"
		return c.add(level, "memlock", fmt.Sprintf(detail, format.Size(need), c.account.who, allowed))
	}
	switch limit := c.account.memlock; {
	case need == 0:
	case c.account.overridesMemlock || limit == unlimited:
		add(OK, "any amount")
	case limit >= need:
		add(OK, format.Size(limit))
	case c.allLinksUp(): // the need is an upper bound, and this device takes less
		c.suggestMoreMemlock(add(Advice, format.Size(limit)+", which has been enough so far"))
	default:
		c.suggestMoreMemlock(add(Problem, "only "+format.Size(limit)))
	}
}

func (c *checker) allLinksUp() bool {
	return api.Health(c.status) == api.Healthy &&
		!slices.ContainsFunc(c.status.Links, func(l probe.LinkStatus) bool { return l.State != probe.Up })
}

func (c *checker) suggestMoreMemlock(f *Finding) {
	if c.daemon.unit != "" {
		f.Remedy = "give the unit LimitMEMLOCK=infinity"
		f.Command = overrideUnit("LimitMEMLOCK", "infinity")
		return
	}
	f.Remedy = "raise RLIMIT_MEMLOCK; to keep it so, start the daemon with LimitMEMLOCK=infinity, " +
		"`ulimit -l unlimited` or CAP_IPC_LOCK"
	f.command("prlimit --pid %s --memlock=unlimited", c.account.limitsOf)
}

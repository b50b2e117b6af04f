package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	program        = "rdmaprobed"
	unitName       = program + ".service"
	unitProperties = "LoadState,ActiveState,SubState,User,Group," +
		"SupplementaryGroups,AmbientCapabilities,LimitMEMLOCKSoft,PrivateDevices"
)

// daemon is the local daemon, which need not be running.
type daemon struct {
	process            // zero if none is visible
	unit        string // the properties of the unit that runs it or would, if any
	answered    bool   // it gave its status
	statusErr   error  // why it gave no status
	userMissing bool   // the unit's user does not exist
}

// daemonRuns is also true of a daemon that answers, though /proc hides it.
func (c *checker) daemonRuns() bool { return c.daemon.pid != "" || c.daemon.answered }

// findDaemon looks for an rdmaprobed that holds the control port, and decides
// whose rights the other checks judge.
func (c *checker) findDaemon(ctx context.Context) {
	c.account = c.processAccount("self", "this shell")
	c.account.limitsOf = field(c.read("proc/self/status"), "PPid:")
	if host := c.config.Control.Host; host != "" {
		if addresses, err := c.machine.Resolve(ctx, host); err == nil {
			c.source = addresses[0]
		}
	}

	// Only a daemon that runs is asked, or the question might start one from its socket unit.
	if socket, held := c.listenerOn(c.source, c.config.Control.Port); held {
		holder, seen := c.holderOf(socket)
		if holder.ours {
			c.daemon.process = holder
			c.account = c.processAccount(holder.pid, "the daemon")
		}
		if !seen || holder.ours && !holder.stopped {
			c.askDaemon(ctx)
		}
	}
	if c.daemon.pid == "" || strings.Contains(c.read("proc", c.daemon.pid, "cgroup"), "/"+unitName) {
		c.findUnit(ctx)
	}
}

func (c *checker) askDaemon(ctx context.Context) {
	snapshot, err := c.machine.Status(ctx, c.URL)
	switch {
	case err != nil:
		c.daemon.statusErr = err
	case !config.SameNode(snapshot.Node, c.self.Name):
		c.daemon.statusErr = fmt.Errorf("the daemon at --url is %s, and not %s; point --url at this node's",
			snapshot.Node, c.self.Name)
	default:
		c.status = snapshot
		c.daemon.answered = true
	}
}

func (c *checker) findUnit(ctx context.Context) {
	unit := c.showUnit(ctx, unitName, unitProperties)
	if field(unit, "LoadState=") != "loaded" {
		return
	}
	c.daemon.unit = unit
	if c.daemon.pid != "" {
		return
	}
	if account, err := c.unitAccount(ctx, unit); err == nil {
		c.account = account
	} else {
		c.daemon.userMissing = true
	}
}

// showUnit returns a line of KEY=value for each property, or none without systemd.
func (c *checker) showUnit(ctx context.Context, name, properties string) string {
	if !c.exists("run/systemd/system") {
		return ""
	}
	text, _ := c.machine.Output(ctx, "systemctl", "show", "--property="+properties, name)
	return string(text)
}

// overrideUnit is the command that gives the unit a setting. The file's name
// sorts after that of `systemctl edit`.
func overrideUnit(key, value string) string {
	const directory = "/etc/systemd/system/" + unitName + ".d"
	return fmt.Sprintf(`mkdir -p %s && printf '[Service]\n%s=%s\n' >%[1]s/zz-%[2]s.conf`+
		" && systemctl daemon-reload && systemctl try-restart %[4]s", directory, key, value, program)
}

func (c *checker) checkDaemon() {
	d := c.daemon
	switch {
	case d.stopped:
		c.problem("daemon", "process %s is frozen by a signal", d.pid).command("kill -CONT %s", d.pid)
	case d.pid != "" && d.statusErr != nil:
		c.addError(Advice, "daemon",
			fmt.Sprintf("process %s runs, but its own view is missing here: %v", d.pid, d.statusErr))
	case c.daemonRuns():
		c.ok("daemon", "it is running; rights are judged as those of %s", c.account.who)
	case d.userMissing:
		name := field(d.unit, "User=")
		c.problem("daemon", "%s runs as user %s, who does not exist", unitName, name).
			command("useradd --system --user-group --no-create-home --shell /usr/sbin/nologin %s", quote(name))
	case field(d.unit, "ActiveState=") == "failed" || field(d.unit, "SubState=") == "auto-restart":
		c.problem("daemon", "%s has failed", unitName).
			remedy("mend the cause, which `journalctl -u rdmaprobed` shows, and start it again").
			command("systemctl restart %s", program)
	default:
		f := c.advice("daemon", "it is not running; rights are judged as those of %s", c.account.who)
		if d.unit != "" {
			f.command("systemctl enable --now %s", program)
		}
	}
}

// checkDaemonStatus passes on the daemon's own problems if no check has found
// one. Doctor sees neither the daemon's sandbox nor its past.
func (c *checker) checkDaemonStatus(ctx context.Context) {
	if c.report().Health() == api.Unhealthy {
		return
	}
	for _, problem := range c.status.Problems {
		if c.status.ReloadError != "" && strings.HasSuffix(problem, c.status.ReloadError) {
			c.addStaleConfig()
		} else {
			c.addError(Problem, "daemon", "it says: "+problem)
		}
	}
	for _, r := range c.status.Rails {
		if !r.Up {
			c.addError(Problem, "daemon", fmt.Sprintf("its rail %s is down: %s", r.Name, r.Detail))
		}
	}
	if c.daemon.answered && c.report().Health() != api.Unhealthy {
		c.checkFindings(ctx)
	}
	links := c.status.Links
	down := slices.DeleteFunc(slices.Clone(links), func(l probe.LinkStatus) bool { return l.State != probe.Down })
	if len(down) == 0 {
		return
	}
	report := c.advice // a few may be a peer's fault, and no reason to call this host unfit
	if !slices.ContainsFunc(links, func(l probe.LinkStatus) bool { return l.State == probe.Up }) &&
		slices.ContainsFunc(down, func(l probe.LinkStatus) bool { return l.Reason != probe.PeerDown }) {
		report = c.problem
	}
	report("daemon", "%d of its %s are down", len(down), format.Plural(len(links), "link")).
		remedy("`rdmaprobed status` says why")
}

// checkFindings passes on the findings that bear on this node. One that names its port,
// or the node itself, makes it unfit.
func (c *checker) checkFindings(ctx context.Context) {
	diagnosis, err := c.machine.Diagnose(ctx, c.URL, c.status.Node)
	if err != nil {
		c.addError(Advice, "findings", "the daemon gave no diagnosis: "+err.Error())
	}
	for _, f := range diagnosis.Findings {
		report := c.advice
		ofThisNode := f.Node == c.status.Node && (f.Scope == triage.ScopeRail || f.Scope == triage.ScopeNode)
		if ofThisNode || f.Cause != "" && slices.Contains([]string{f.Node, f.Src, f.Dst}, c.status.Node) {
			report = c.problem
		}
		report("findings", "%s: %s", f.Summary, strings.Join(f.Evidence, "; ")).remedy(remedyFor(f))
	}
}

func remedyFor(f triage.Finding) string {
	switch {
	case f.Cause == api.SmallMTU:
		return "give its interface and its routes the MTU of its peers, as with `ip link set INTERFACE mtu BYTES`"
	case f.Cause != "":
		return "next: " + f.Next
	case strings.HasSuffix(f.Next, " doctor"):
		return "the checks of the host pass, so look at its firewall and routes, its cable and its switch port"
	default:
		return "next: " + f.Next
	}
}

func (c *checker) addStaleConfig() {
	f := c.problem("daemon", "it runs an earlier config, since its last reload failed: %s", c.status.ReloadError)
	f.Remedy = "reload it"
	if c.daemon.unit != "" {
		f.command("systemctl reload %s", program)
	} else if c.daemon.pid != "" {
		f.command("kill -HUP %s", c.daemon.pid)
	}
}

// daemonRail returns the daemon's status of a rail. It has none of a spare port.
func (c *checker) daemonRail(name string) (api.RailStatus, bool) {
	for _, rail := range c.status.Rails {
		if rail.Name == name {
			return rail, true
		}
	}
	return api.RailStatus{}, false
}

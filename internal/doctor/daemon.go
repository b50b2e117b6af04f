package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	program        = "rdmaprobed"
	unitName       = program + ".service"
	unitProperties = "LoadState,ActiveState,SubState,User,Group,SupplementaryGroups,AmbientCapabilities,LimitMEMLOCKSoft,PrivateDevices"
)

// daemon is the local daemon, which need not be running.
type daemon struct {
	process         // zero if none is to be seen
	unit     string // the properties of the unit that runs it or would, if any
	unasked  error  // why it gave no status
	userless bool   // the unit's user does not exist
}

// runs is also true of a daemon that answers, though /proc hides it.
func (e *exam) runs() bool { return e.daemon.pid != "" || e.status != nil }

// findDaemon takes for the daemon an rdmaprobed that holds the control port,
// and decides whose rights are to be judged.
func (e *exam) findDaemon(ctx context.Context) {
	e.account = e.processAccount("self", "this shell")
	e.account.limitsOf = field(e.read("proc/self/status"), "PPid:")
	if host := e.config.Control.Host; host != "" {
		if addresses, err := e.machine.Resolve(ctx, host); err == nil {
			e.source = addresses[0]
		}
	}

	// Only a daemon that runs is asked, or the question might start one from its socket unit.
	if socket, held := e.listenerOn(e.source, e.config.Control.Port); held {
		holder, seen := e.holderOf(socket)
		if holder.isOurs() {
			e.daemon.process, e.account = holder, e.processAccount(holder.pid, "the daemon")
		}
		if !seen || holder.isOurs() && !holder.stopped {
			e.askDaemon(ctx)
		}
	}
	if e.daemon.pid == "" || strings.Contains(e.read("proc", e.daemon.pid, "cgroup"), "/"+unitName) {
		e.findUnit(ctx)
	}
}

func (e *exam) askDaemon(ctx context.Context) {
	snapshot, err := e.machine.Status(ctx, e.URL)
	switch {
	case err != nil:
		e.daemon.unasked = err
	case !config.SameNode(snapshot.Node, e.self.Name):
		e.daemon.unasked = fmt.Errorf("the daemon at --url is %s, and not %s; point --url at this node's", snapshot.Node, e.self.Name)
	default:
		e.status = &snapshot
	}
}

func (e *exam) findUnit(ctx context.Context) {
	unit := e.showUnit(ctx, unitName, unitProperties)
	if field(unit, "LoadState=") != "loaded" {
		return
	}
	if e.daemon.unit = unit; e.daemon.pid != "" {
		return
	}
	if account, err := e.unitAccount(ctx, unit); err == nil {
		e.account = account
	} else {
		e.daemon.userless = true
	}
}

// showUnit returns a line of KEY=value for each property, or none without systemd.
func (e *exam) showUnit(ctx context.Context, name, properties string) string {
	if !e.exists("run/systemd/system") {
		return ""
	}
	text, _ := e.machine.Output(ctx, "systemctl", "show", "--property="+properties, name)
	return string(text)
}

// overrideUnit is the command that gives the unit a setting. The file's name
// sorts after that of `systemctl edit`.
func overrideUnit(key, value string) string {
	const directory = "/etc/systemd/system/" + unitName + ".d"
	return fmt.Sprintf(`mkdir -p %s && printf '[Service]\n%s=%s\n' >%[1]s/zz-%[2]s.conf && systemctl daemon-reload && systemctl try-restart %[4]s`,
		directory, key, value, program)
}

func (e *exam) checkDaemon() {
	d := e.daemon
	switch {
	case d.stopped:
		e.add(found(Problem, "daemon", "process %s is frozen by a signal", d.pid).command("kill -CONT %s", d.pid))
	case d.pid != "" && d.unasked != nil:
		e.add(explained(Advice, "daemon", fmt.Sprintf("process %s runs, but its own view is missing here: %v", d.pid, d.unasked)))
	case e.runs():
		e.add(found(OK, "daemon", "it is running; rights are judged as those of %s", e.account.who))
	case d.userless:
		name := field(d.unit, "User=")
		e.add(found(Problem, "daemon", "%s runs as user %s, who does not exist", unitName, name).
			command("useradd --system --user-group --no-create-home --shell /usr/sbin/nologin %s", quote(name)))
	case field(d.unit, "ActiveState=") == "failed" || field(d.unit, "SubState=") == "auto-restart":
		e.add(found(Problem, "daemon", "%s has failed", unitName).
			remedy("mend the cause, which `journalctl -u rdmaprobed` shows, and start it again").command("systemctl restart %s", program))
	case d.unit != "":
		e.add(found(Advice, "daemon", "it is not running; rights are judged as those of %s", e.account.who).command("systemctl enable --now %s", program))
	default:
		e.add(found(Advice, "daemon", "it is not running; rights are judged as those of %s", e.account.who))
	}
}

// checkDaemonAgrees passes on what the daemon knows and no check has found,
// since its sandbox and its past are its own.
func (e *exam) checkDaemonAgrees() {
	if e.status == nil {
		return
	}
	explainedAlready := slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Level == Problem })
	if explainedAlready {
		return
	}
	for _, problem := range e.status.Problems {
		if e.status.ReloadError != "" && strings.HasSuffix(problem, e.status.ReloadError) {
			e.add(e.staleConfig())
		} else {
			e.add(explained(Problem, "daemon", "it says: "+problem))
		}
	}
	for _, r := range e.status.Rails {
		if !r.Up {
			e.add(explained(Problem, "daemon", fmt.Sprintf("its rail %s is down: %s", r.Name, r.Detail)))
		}
	}
	down := slices.DeleteFunc(slices.Clone(e.status.Links), func(l probe.LinkStatus) bool { return l.State != probe.Down })
	if len(down) > 0 { // which may be the fabric's fault, and no reason to call the host unfit
		e.add(found(Advice, "daemon", "%d of its %s are down", len(down), count(len(e.status.Links), "link")).remedy("`rdmaprobed status` says why"))
	}
}

func (e *exam) staleConfig() Finding {
	f := found(Problem, "daemon", "it runs an earlier config, since its last reload failed: %s", e.status.ReloadError).remedy("reload it")
	switch {
	case e.daemon.unit != "":
		return f.command("systemctl reload %s", program)
	case e.daemon.pid != "":
		return f.command("kill -HUP %s", e.daemon.pid)
	default:
		return f
	}
}

// daemonRail returns the daemon's view of a rail. It has none of a spare port.
func (e *exam) daemonRail(name string) (api.RailStatus, bool) {
	if e.status != nil {
		if i := slices.IndexFunc(e.status.Rails, func(r api.RailStatus) bool { return r.Name == name }); i >= 0 {
			return e.status.Rails[i], true
		}
	}
	return api.RailStatus{}, false
}

package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// healthcheck also checks that one short line is all that it prints.
func (n *node) healthcheck(flags ...string) *process {
	n.t.Helper()
	p := execute(n.t, append([]string{"healthcheck", "--url", n.web}, flags...)...)
	line, rest, _ := strings.Cut(p.stdout.String(), "\n")
	if line == "" || len(line) > 80 || rest != "" || p.stderr.String() != "" {
		p.fatal("to print one line of at most 80 characters")
	}
	return p
}

func (n *node) awaitHealthcheck(status int, text string, flags ...string) {
	n.t.Helper()
	n.await("answer a health check with "+text, func() bool {
		p := n.healthcheck(flags...)
		return p.wait() == status && strings.Contains(p.stdout.String(), text)
	})
}

func TestHealthcheckPassesAHealthyNodeAndCannotTellWithoutItsDaemon(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3, oneRail, onlyPing)
	a, b := nodes[0], nodes[1]
	a.healthcheck().exits(2).prints("cannot tell: nothing listens there; start rdmaprobed")
	for _, n := range nodes {
		n.run()
	}
	a.awaitHealthcheck(0, "fit: no fault found on 1 rail")
	a.awaitHealthcheck(0, "fit: no fault found in the last 2s", "--clean-for", "2s")
	a.healthcheck("--clean-for", "1h").exits(2).prints("cannot tell: ", "no record")

	var fitness triage.Fitness
	execute(t, "healthcheck", "--json", "--url", a.web).decode(&fitness)
	if fitness.Node != "a" || fitness.Answered != 3 {
		t.Errorf("the JSON is %+v", fitness)
	}

	b.signal(syscall.SIGKILL).wait()
	a.awaitHealthcheck(0, "fit: ")
}

func TestHealthcheckFailsANodeWhoseOnlyRailIsDown(t *testing.T) {
	t.Parallel()
	newNode(t, noDevice).run().awaitHealthcheck(1, "unfit: r0 is down")
}

func TestHealthcheckRefusesABadCleanFor(t *testing.T) {
	t.Parallel()
	url := newNode(t).web
	for value, want := range map[string]string{"10": "unit", "-5m": "such as", "2d": "between 0s and 24h", "": "empty"} {
		execute(t, "healthcheck", "--url", url, "--clean-for", value).complains(2, "--clean-for", want)
	}
}

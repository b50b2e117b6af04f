package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestUnderJSONAnErrorIsAlsoJSONOnStandardOutput(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail) // its daemon is not started
	missing := filepath.Join(t.TempDir(), "missing")
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"diagnose", "--url", n.web}, 2, "nothing listens there"},
		{[]string{"status", "--url", n.web}, 2, "nothing listens there"},
		{[]string{"matrix", "--url", n.web, "--since", "lately"}, 2, "no time"},
		{[]string{"rank", "--snapshot", missing}, 2, "no such file"},
		{[]string{"probe", "a", "--config.file", missing}, 1, "no such file"},
		{[]string{"probe", "stranger", "--config.file", n.file}, 2, "not a peer"},
		{[]string{"doctor", "--url", n.web, "--timeout", "0s"}, 2, "above 0"},
		{[]string{"diagnose", "--sinec", "1h"}, 2, "--sinec"},
		{[]string{"diagnose", "--wait", "long"}, 2, "long"},
		{[]string{"diagnose", "--nodes", ""}, 2, "--nodes is empty"},
		{[]string{"diagnose", "--since"}, 2, "--since"},
		{[]string{"probe"}, 2, "peer"},
	} {
		p := execute(t, append(test.args, "--json")...).exits(test.status)
		var printed map[string]string
		p.decode(&printed)
		if !strings.Contains(printed["error"], test.want) || p.stderr.String() != "rdmaprobed: "+printed["error"]+"\n" {
			p.fatal("to say %q on both outputs", test.want)
		}
	}
	n.diagnose("--json", "--no-json").complains(2)
}

func TestAProbeThatIsCutShortPrintsOneDocumentWithItsError(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, noProbes).run()
	probe := n.probe(append([]string{"--json"}, endless...)...)
	n.awaitQueuePairs(1)
	n.signal(syscall.SIGTERM).wait()
	var printed errorJSON
	probe.exits(2).decode(&printed)
	if !strings.Contains(printed.Error, "was stopped during the measurement") {
		probe.fatal("to print its error")
	}
}

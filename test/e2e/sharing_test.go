//go:build lab

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const asNobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "

func TestAnybodyMayProbeButOnlyAnOperatorMayForceABusyPort(t *testing.T) {
	const config = `
peers: ["node[1-2]"]
probes: []
rails: [{device: rxe0, rate: 10Mbit}]
`
	operator := nodes(t, 2, plain)
	testkit.Check(t, operator[0].Configure(t.Context(), config))
	for _, n := range operator { // as rdma-core's udev rules do
		run(t, n, "chmod 666 /dev/infiniband/*")
	}
	operator[1].Program = asNobody + plain // the daemon needs no privilege either
	testkit.Check(t, operator[1:].Start(t.Context(), config))
	user := *operator[0]
	user.Program = asNobody + plain

	for _, kind := range []string{"latency --samples 5", "bandwidth", "cm"} {
		results, err := user.Probe(t.Context(), "node2 --timeout 10s --kind "+kind)
		testkit.Check(t, err)
		if results[0].Reason != "" {
			t.Errorf("%s: %+v", kind, results[0])
		}
	}

	// One packet of the job is enough to make the port busy, and its priority lets it send on time.
	testkit.Check(t, operator[0].Configure(t.Context(), config+"limits: {busy_share: 0.1%}"))
	job, err := operator[0].Start(t.Context(), "chrt --fifo 1 busybox ping -q -i 0.02 -s 200 192.0.2.2")
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, job.Signal(context.Background(), syscall.SIGKILL)) })
	awaitTraffic(t, operator[1], 0, 2000)
	results, err := operator[0].Probe(t.Context(), "node2 --kind bandwidth --timeout 3s")
	testkit.Check(t, err)
	if results[0].Reason != probe.Busy || !strings.Contains(results[0].Detail, "busy_share") {
		t.Errorf("on a busy port: %+v", results[0])
	}
	if _, err := user.Probe(t.Context(), "node2 --kind bandwidth --force"); err == nil ||
		!strings.Contains(err.Error(), "for operators") {
		t.Errorf("a user's --force gave %v", err)
	}
	results, err = operator[0].Probe(t.Context(), "node2 --kind bandwidth --force --timeout 10s")
	testkit.Check(t, err)
	if results[0].Reason != "" || results[0].Bytes == 0 {
		t.Errorf("an operator's --force gave %+v", results[0])
	}
}

func TestAProbeThatIsTooLargeEndsInOneLine(t *testing.T) {
	pair := responderOnly(t)
	for command, cause := range map[string]string{
		plain + " probe node2 --size 4GiB":             "must be from 1 to",
		plain + " probe node2 --size 1GiB":             "short of memory",
		asNobody + plain + " probe node2 --size 16MiB": "LimitMEMLOCK",
	} {
		output, err := pair[0].Run(t.Context(), "chmod 666 /dev/infiniband/*; "+command)
		if err == nil || strings.Count(output, "\n") != 1 || !strings.Contains(output, cause) {
			t.Errorf("%s: got %v", command, err)
		}
	}
}

func TestEachPathKeepsItsPortAndItsClassBothWaysAndAcrossARestart(t *testing.T) {
	const paths, cutPath = 4, 2
	const roce = "iifname rail0 udp dport 4791 @th,104,24 != 1" // rdma_cm's own packets go to queue pair 1
	port := 0xc000 | plan.FlowLabel("node1", "rxe0", "node2", "rxe0", cutPath)
	for _, connect := range []string{"exchange", "cm"} {
		t.Run(connect, func(t *testing.T) {
			pair := nodes(t, 2, plain)
			for _, n := range pair {
				change(t, n, "nft 'add table inet tos; add chain inet tos i { type filter hook input priority -1; }; "+
					"add rule inet tos i "+roce+" @nh,8,8 104 counter; "+
					"add rule inet tos i "+roce+" @nh,8,8 != 104 counter'", "nft delete table inet tos")
			}
			// Only node1 drops, so its probes lose the responder's packets.
			fault(t)(pair[0].Drop(t.Context(), 0, fmt.Sprint("udp sport ", port, " @th,104,24 != 1")))
			for range 2 {
				testkit.Check(t, pair.Start(t.Context(), fmt.Sprintf(
					`{peers: ["node[1-2]"], rails: [{device: rxe0, connect: %s, dscp: 26}],
					probes: [{name: ping, samples: 1, paths: %d}]}`, connect, paths)))
				for _, n := range pair {
					ended := awaitLinks(t, n, paths, anyLink,
						func(l probe.LinkStatus) bool { return l.Attempts >= 1 && isUp(l) == (l.Path != cutPath) })
					if slices.ContainsFunc(ended,
						func(l probe.LinkStatus) bool { return l.Path == cutPath && l.Failures != l.Attempts }) {
						t.Errorf("%s's links are %+v", n.Name, ended)
					}
				}
				testkit.Check(t, pair.Stop(t.Context()))
			}
			for _, n := range pair {
				counts := run(t, n, "nft list table inet tos")
				if !regexp.MustCompile(`(?s)packets [1-9].* != .*packets 0 `).MatchString(counts) {
					t.Errorf("%s counted:\n%s", n.Name, counts)
				}
			}
		})
	}
}

func TestTransfersYieldToPerftestWhileLatencyProbesGoOn(t *testing.T) {
	pair := nodes(t, 2, plain)
	for i, server := range []string{"", " node2"} {
		n := pair[1-i]
		job, err := n.Start(t.Context(), "stdbuf -oL ib_write_bw -d rxe0 -x 1 -F -t 4 -s 16384 --run_infinitely"+server)
		testkit.Check(t, err)
		t.Cleanup(func() { testkit.Check(t, job.Signal(context.Background(), syscall.SIGKILL)) })
		run(t, pair[1], "until ss -Htan | grep -q :18515; do sleep 0.1; done")
	}
	awaitTraffic(t, pair[1], 0, 1<<20)
	testkit.Check(t, pair.Start(t.Context(),
		`{peers: ["node[1-2]"], rails: [{device: rxe0, rate: 20Mbit}], limits: {bandwidth_share: 100%},
		probes: [{name: ping, timeout: 20s, ack_timeout: 18},
			{name: bulk, kind: bandwidth, interval: 2s, timeout: 20s}]}`))
	testkit.Eventually(t, func() error {
		skips := metricsOf(t, pair[0]).sum("rdmaprobe_skips_total", labels{"kind": "bandwidth", "reason": "busy"})
		if skips < 2 {
			return fmt.Errorf("%v transfers were skipped", skips)
		}
		return nil
	})
	if failures := awaitRuns(t, pair[0], 2, isLatency); failures != 0 {
		t.Errorf("%d latency samples failed", failures)
	}
}

func TestCountersThatHangOrHoldTextStopNeitherProbesNorScrapes(t *testing.T) {
	const counter = "/sys/class/net/rail%d/statistics/tx_bytes"
	n := nodes(t, 1, plain)[0]
	hangs, text := fmt.Sprintf(counter, 0), fmt.Sprintf(counter, 1)
	change(t, n,
		"mkfifo /tmp/hangs && echo N/A >/tmp/text && mount --bind /tmp/hangs "+hangs+" && mount --bind /tmp/text "+text,
		"umount -l "+hangs+" "+text+" && rm /tmp/hangs /tmp/text")
	n = pairOf(t, 2, "{name: bulk, kind: bandwidth, bytes: 64KiB, interval: 1s, timeout: 20s}")[0]
	threads := func() int { return len(strings.Fields(run(t, n, fmt.Sprintf("ls /proc/%d/task", n.Daemon.PID())))) }
	before := threads()
	const scrapes = 100
	for range scrapes {
		_, err := get(t.Context(), n.URL()+"/metrics")
		testkit.Check(t, err)
	}
	awaitLinks(t, n, 2, anyLink, func(l probe.LinkStatus) bool { return isUp(l) && l.Attempts >= 3 })
	// Go may add a thread or two at any time. A read that hangs in each scrape would add one each.
	if after := threads(); after > before+scrapes/10 {
		t.Errorf("its threads went from %d to %d", before, after)
	}
	if warnings := strings.Count(n.Daemon.Output(), "traffic counters"); warnings != 2 {
		t.Errorf("it warned %d times, want once for each rail", warnings)
	}
}

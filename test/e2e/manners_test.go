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
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const asNobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "

func TestAnybodyMayProbeButOnlyAnOperatorMayForceABusyPort(t *testing.T) {
	const config = `{peers: ["node[1-2]"], probes: [], rails: [{device: rxe0, rate: 10Mbit}]}`
	operator := nodes(t, 2, plain)
	must(t, operator[0].Configure(t.Context(), config))
	for _, n := range operator { // as rdma-core's udev rules do
		run(t, n, "chmod 666 /dev/infiniband/*")
	}
	operator[1].Program = asNobody + plain // the daemon needs no privilege either
	must(t, operator[1:].Start(t.Context(), config))
	user := *operator[0]
	user.Program = asNobody + plain

	for _, kind := range []string{"latency --samples 5", "bandwidth", "cm"} {
		results, err := user.Probe(t.Context(), "node2 --timeout 10s --kind "+kind)
		if must(t, err); results[0].Reason != "" {
			t.Errorf("%s: %+v", kind, results[0])
		}
	}

	job, err := operator[0].Start(t.Context(), "bash -c 'while :; do printf %1400s >/dev/udp/192.0.2.2/9; done 2>/dev/null'")
	must(t, err)
	t.Cleanup(func() { must(t, job.Signal(context.Background(), syscall.SIGKILL)) })
	awaitTraffic(t, operator[1], 0)
	await(t, func() error { // the job may be off the CPU for as long as the check takes
		results, err := operator[0].Probe(t.Context(), "node2 --kind bandwidth --timeout 100ms")
		if err == nil && (results[0].Reason != probe.Busy || !strings.Contains(results[0].Detail, "busy_share")) {
			err = fmt.Errorf("on a busy port: %+v", results[0])
		}
		return err
	})
	if _, err := user.Probe(t.Context(), "node2 --kind bandwidth --force"); err == nil || !strings.Contains(err.Error(), "for operators") {
		t.Errorf("a user's --force gave %v", err)
	}
	results, err := operator[0].Probe(t.Context(), "node2 --kind bandwidth --force --timeout 10s")
	if must(t, err); results[0].Reason != "" || results[0].Bytes == 0 {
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
					"add rule inet tos i "+roce+" @nh,8,8 104 counter; add rule inet tos i "+roce+" @nh,8,8 != 104 counter'", "nft delete table inet tos")
			}
			fault(t)(pair[0].Drop(t.Context(), 0, fmt.Sprint("udp sport ", port, " @th,104,24 != 1"))) // only the responder's
			for range 2 {
				must(t, pair.Start(t.Context(), fmt.Sprintf(
					`{peers: ["node[1-2]"], rails: [{device: rxe0, connect: %s, dscp: 26}], probes: [{name: ping, samples: 1, paths: %d}]}`, connect, paths)))
				for _, n := range pair {
					ended := awaitLinks(t, n, paths, anyLink, func(l probe.LinkStatus) bool { return l.Attempts >= 1 && isUp(l) == (l.Path != cutPath) })
					if slices.ContainsFunc(ended, func(l probe.LinkStatus) bool { return l.Path == cutPath && l.Failures != l.Attempts }) {
						t.Errorf("%s's links are %+v", n.Name, ended)
					}
				}
				must(t, pair.Stop(t.Context()))
			}
			for _, n := range pair {
				if counts := run(t, n, "nft list table inet tos"); !regexp.MustCompile(`(?s)packets [1-9].* != .*packets 0 `).MatchString(counts) {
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
		must(t, err)
		t.Cleanup(func() { must(t, job.Signal(context.Background(), syscall.SIGKILL)) })
		run(t, pair[1], "until ss -Htan | grep -q :18515; do sleep 0.1; done")
	}
	awaitTraffic(t, pair[1], 0)
	must(t, pair.Start(t.Context(), `{peers: ["node[1-2]"], rails: [{device: rxe0, rate: 20Mbit}], limits: {bandwidth_share: 100%},
		probes: [{name: ping, timeout: 20s}, {name: bulk, kind: bandwidth, interval: 2s, timeout: 20s}]}`))
	await(t, func() error {
		if skips := metricsOf(t, pair[0]).sum("rdmaprobe_skips_total", labels{"kind": "bandwidth", "reason": "busy"}); skips < 2 {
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
	change(t, n, "mkfifo /tmp/hangs && echo N/A >/tmp/text && mount --bind /tmp/hangs "+hangs+" && mount --bind /tmp/text "+text,
		"umount -l "+hangs+" "+text+" && rm /tmp/hangs /tmp/text")
	n = pairOf(t, 2, "{name: bulk, kind: bandwidth, bytes: 64KiB, interval: 1s, timeout: 20s}")[0]
	threads := "ls /proc/" + fmt.Sprint(n.Daemon.PID()) + "/task | wc -l"
	before := run(t, n, threads)
	for range 100 {
		_, err := get(t.Context(), n.URL()+"/metrics")
		must(t, err)
	}
	awaitLinks(t, n, 2, anyLink, func(l probe.LinkStatus) bool { return isUp(l) && l.Attempts >= 3 })
	if after, warnings := run(t, n, threads), strings.Count(n.Daemon.Output(), "traffic counters"); after != before || warnings != 2 {
		t.Errorf("its threads went from %s to %s, and it warned %d times", before, after, warnings)
	}
}

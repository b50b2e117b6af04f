package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	fewPeers, manyPeers = 32, 320
	// Eight scrapes span one round of the slowest probe.
	scrapes, scrapeInterval = 8, 15 * time.Second

	coreTarget    = 0.01
	rssTarget     = 40 << 20
	buffersTarget = 32 << 20
	scrapeTarget  = 100 * time.Millisecond
	growthTarget  = 11

	// asSimNode is the argument that makes this program the measured process.
	asSimNode = "-sim-node"
)

// footprint is what one daemon costs its host.
type footprint struct {
	core         float64 // without its scrapes
	scrape       time.Duration
	rss, buffers int64
	threads      int64
}

func benchScale(ctx context.Context, out io.Writer) error {
	few, err := measureFootprint(ctx, fewPeers)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "scale: %d peers × %d rails take %.2f%% of a core (target ≤ %v%%) %s\n"+
		"scale: peak RSS %s (target ≤ %s) %s; registered buffers, calculated, %s (target ≤ %s) %s\n"+
		"scale: a scrape takes %.0f ms of CPU (target ≤ %v) %s\n",
		fewPeers, simRails, 100*few.core, 100*coreTarget, verdict(few.core <= coreTarget),
		format.Size(few.rss), format.Size(rssTarget), verdict(few.rss <= rssTarget), format.Size(few.buffers), format.Size(buffersTarget), verdict(few.buffers <= buffersTarget),
		few.scrape.Seconds()*1e3, scrapeTarget, verdict(few.scrape <= scrapeTarget))
	many, err := measureFootprint(ctx, manyPeers)
	if err != nil {
		return err
	}
	cpu, rss := many.core/few.core, float64(many.rss)/float64(few.rss)
	_, err = fmt.Fprintf(out, "scale: %d peers take %.1f × the CPU %s and %.1f × the RSS %s (target ≤ %d ×), and %d threads against %d %s\n",
		manyPeers, cpu, verdict(cpu <= growthTarget), rss, verdict(rss <= growthTarget), growthTarget, many.threads, few.threads, verdict(many.threads <= few.threads))
	return err
}

func measureFootprint(ctx context.Context, peers int) (f footprint, err error) {
	err = besideSimNode(ctx, peers, func(n measuredNode) (err error) {
		fmt.Fprintf(os.Stderr, "scale: %d peers, for %v\n", peers, scrapes*scrapeInterval)
		if f.buffers, err = registeredMemory(n.config); err != nil {
			return err
		}
		return f.observe(ctx, n.process.Pid, n.web)
	})
	return f, err
}

// measuredNode is a daemon on simulated ports, in a process of its own.
type measuredNode struct {
	process *os.Process
	web     string
	config  string // with the node among its peers
}

// besideSimNode lends use a node whose links are up. Its peers, which probe it in turn, run in this process.
func besideSimNode(ctx context.Context, peers int, use func(measuredNode) error) (err error) {
	network := fmt.Sprintf("127.%d.", 1+rand.N(254))
	address := func(node int) string { return fmt.Sprintf("%s%d.%d", network, node/200, 1+node%200) }
	measured := fmt.Sprintf("node: n0\ncontrol: {listen: %s}\nmesh: {fanout: all}\nlimits: {qps_per_rail: %d}\npeers:\n", address(0), max(1024, 8*peers))
	for i := 1; i <= peers; i++ {
		measured += fmt.Sprintf("- {name: n%d, address: %s}\n", i, address(i))
		peer, err := startSimNode(fmt.Sprintf(peerConfig, fmt.Sprint("n", i), address(i), "n0", address(0)))
		if err != nil {
			return err
		}
		defer func() { _ = peer.close() }() // the measured node's own breaches are the ones to report
	}

	web := address(0) + ":14791"
	child := exec.CommandContext(ctx, "/proc/self/exe", asSimNode, measured, web)
	child.Stderr, child.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, child.Process.Signal(syscall.SIGTERM), child.Wait()) }()
	if err := awaitSteadyState(ctx, web, peers); err != nil {
		return err
	}
	return use(measuredNode{child.Process, web, measured + fmt.Sprintf("- {name: n0, address: %s}\n", address(0))})
}

// A peer's writes and reads cost the measured node nothing, so they are made seldom.
const peerConfig = `
node: %s
control: {listen: %s}
peers: [{name: %s, address: %s}]
probes:
  - {name: small, op: write, interval: 1m}
  - {name: large, op: read, size: 4KiB, samples: 1, interval: 1m}
  - {name: bandwidth, kind: bandwidth}
  - {name: cm, kind: cm}
`

func registeredMemory(configText string) (int64, error) {
	cfg, err := config.Parse("bench.yaml", []byte(configText))
	if err != nil {
		return 0, err
	}
	rails := plan.Assumption{Rails: simRails, BytesPerSecond: simRate}.RailsOf(cfg, cfg.Node)
	return plan.Of(cfg, cfg.Node, rails).BufferBytes, nil
}

// awaitSteadyState waits out the connects and each link's first transfer.
func awaitSteadyState(ctx context.Context, web string, peers int) error {
	return lab.Await(ctx, 5*time.Minute, func() error {
		time.Sleep(scrapeInterval)
		snapshot, err := api.Fetch(ctx, web)
		if err != nil {
			return err
		}
		if len(snapshot.Links) != peers*simRails*4 {
			return fmt.Errorf("it has %d links", len(snapshot.Links))
		}
		if i := slices.IndexFunc(snapshot.Links, func(l probe.LinkStatus) bool { return l.State != probe.Up && l.Kind != probe.CM }); i >= 0 {
			return fmt.Errorf("it has %+v", snapshot.Links[i])
		}
		return nil
	})
}

func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // as clock_getcpuclockid(3) makes it
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err
}

func (f *footprint) observe(ctx context.Context, pid int, web string) error {
	var idle, scraping, elapsed time.Duration
	var errs []error
	used := func() time.Duration {
		now, err := cpuTime(pid)
		errs = append(errs, err)
		return now
	}
	for range scrapes {
		before, began := used(), time.Now()
		time.Sleep(scrapeInterval)
		between := used()
		idle, elapsed = idle+between-before, elapsed+time.Since(began)
		errs = append(errs, scrape(ctx, "http://"+web+"/metrics", io.Discard))
		scraping += used() - between
	}
	f.core, f.scrape = idle.Seconds()/elapsed.Seconds(), scraping/scrapes

	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); fields[0] == "VmHWM:" {
			f.rss, err = strconv.ParseInt(fields[1], 10, 64)
			f.rss <<= 10
		} else if fields[0] == "Threads:" {
			f.threads, err = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return cmp.Or(append(errs, err)...)
}

// scrape asks for text, compressed, as Prometheus does by default.
func scrape(ctx context.Context, url string, body io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, scrapeInterval)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(body, response.Body)
	return err
}

package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/sharedmem"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	smallMessage   = 64 // as SIZE in pingpong/common.h
	largeMessage   = 1 << 20
	largeMessages  = 2000
	nativePatience = time.Minute
)

//go:embed pingpong
var pingPongs embed.FS

var nativeComparisons = []comparison[*machine]{
	roundTrip("shm-lat", "shm", "rdm", 500_000),
	{
		name: "shm-scheduled", peer: "twice fi_pingpong", target: 1.10, format: formatSeconds,
		ours:   scheduledRoundTrip,
		theirs: fiRoundTrip("shm", "rdm", 500_000),
	},
	roundTrip("tcp-lat", "tcp", "msg", 30_000),
	{
		name: "tcp-alike", peer: "a C ping-pong that could sleep", target: 1.05, format: formatSeconds,
		ours:   meanRoundTrip("tcp", 30_000),
		theirs: cRoundTrip("tcp", 30_000),
	},
	largeTransfer("shm-bw", "shm", "rdm"),
	largeTransfer("tcp-bw", "tcp", "msg"),
	{
		name: "psm2-lat", peer: "a plain C ping-pong", target: 1.10, format: formatSeconds,
		ours:   psm2RoundTrip,
		theirs: cRoundTrip("psm2", psm2Samples, "plain"),
	},
	{
		name: "psm2-alike", peer: "a C ping-pong that times each sample", target: 1.10, format: formatSeconds,
		ours:   psm2RoundTrip,
		theirs: cRoundTrip("psm2", psm2Samples, "alike"),
	},
}

const psm2Samples = 500_000

func psm2RoundTrip(ctx context.Context, m *machine) (float64, error) {
	result, err := m.probe(ctx, m.shared.Command, "transport: psm2", pingPongFlags(psm2Samples))
	return result.RawMean, err
}

// cRoundTrip runs a program of pingpong.
func cRoundTrip(program string, count int, args ...string) measurement[*machine] {
	return func(ctx context.Context, m *machine) (float64, error) {
		where := asItIs
		if program == "psm2" {
			where = m.shared.Command
		}
		argv := append([]string{filepath.Join(m.dir, program), strconv.Itoa(count)}, args...)
		printed, err := output(ctx, where(argv...))
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(strings.TrimSpace(printed), 64)
	}
}

func pingPongFlags(count int) string {
	return fmt.Sprintf("--op send --wait poll --size %d --samples %d", smallMessage, count)
}

func roundTrip(name, provider, endpoint string, count int) comparison[*machine] {
	return comparison[*machine]{
		name: name, peer: "twice fi_pingpong", target: 1.05, format: formatSeconds,
		ours:   meanRoundTrip(provider, count),
		theirs: fiRoundTrip(provider, endpoint, count),
	}
}

// meanRoundTrip is over all samples, those that we withhold included.
func meanRoundTrip(provider string, count int) measurement[*machine] {
	return func(ctx context.Context, m *machine) (float64, error) {
		result, err := m.probe(ctx, asItIs, "transport: fabric, provider: "+provider, pingPongFlags(count))
		return result.RawMean, err
	}
}

func fiRoundTrip(provider, endpoint string, count int) measurement[*machine] {
	return func(ctx context.Context, _ *machine) (float64, error) {
		rate, err := fiPingPong(ctx, provider, endpoint, smallMessage, count)
		return 2 * smallMessage / rate, err
	}
}

// scheduledRoundTrip is the median that a daemon exports once it has kept the samples of a few runs.
func scheduledRoundTrip(ctx context.Context, m *machine) (seconds float64, err error) {
	const keys = "rails: [{transport: fabric, provider: shm}], probes: [{name: ping, op: send, size: 64, interval: 250ms}]"
	const enough = 30
	err = m.besidePair(ctx, keys, func(_ int, url string) error {
		return lab.Await(ctx, nativePatience, func() error {
			time.Sleep(time.Second) // a question takes one of the two cores
			status, err := api.Fetch(ctx, url)
			if err != nil || len(status.Links) == 0 || status.Links[0].Attempts < enough || status.Links[0].RecentLatency == 0 {
				return errors.Join(err, fmt.Errorf("its links are %+v", status.Links))
			}
			seconds = status.Links[0].RecentLatency
			return nil
		})
	})
	return seconds, err
}

func largeTransfer(name, provider, endpoint string) comparison[*machine] {
	flags := fmt.Sprintf("--kind bandwidth --op send --size %d --bytes %d --max-duration 1m",
		largeMessage, largeMessages*largeMessage)
	return comparison[*machine]{
		name: name, peer: "fi_pingpong", target: 1, atLeast: true, format: format.Rate,
		ours: func(ctx context.Context, m *machine) (float64, error) {
			result, err := m.probe(ctx, asItIs, "transport: fabric, provider: "+provider, flags)
			return result.BytesPerSecond, err
		},
		theirs: func(ctx context.Context, _ *machine) (float64, error) {
			return fiPingPong(ctx, provider, endpoint, largeMessage, largeMessages/2)
		},
	}
}

// machine is this one, with the programs that are compared on it.
type machine struct {
	dir, daemon string
	shared      *sharedmem.Host
}

func onThisMachine(ctx context.Context, use func(*machine) error) error {
	dir, err := os.MkdirTemp("", "rdmaprobed-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	m := &machine{dir: dir}
	if m.daemon, err = lab.Build(ctx, "./cmd/rdmaprobed"); err != nil {
		return err
	}
	if err := os.CopyFS(dir, pingPongs); err != nil {
		return err
	}
	for program, library := range map[string]string{"psm2": "psm2", "tcp": "fabric"} {
		source := filepath.Join(dir, "pingpong", program+".c")
		if _, err := output(ctx, []string{"gcc", "-O2", "-o", filepath.Join(dir, program), source, "-l" + library}); err != nil {
			return err
		}
	}
	if m.shared, err = sharedmem.New(); err != nil {
		return err
	}
	return errors.Join(use(m), m.shared.Close())
}

func loopbackHost() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
}

func asItIs(argv ...string) []string { return argv }

// probe starts a daemon each time, so that none polls while the other tool runs.
func (m *machine) probe(ctx context.Context, where func(...string) []string, railKeys, flags string) (api.Summary, error) {
	host, file := loopbackHost(), filepath.Join(m.dir, "config.yaml")
	config := fmt.Sprintf("{peers: [%s], control: {listen: %[1]s}, "+
		"rails: [{%s, rate: 1000Gbit}], probes: [], limits: {bandwidth_share: 100%%}}", host, railKeys)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return api.Summary{}, err
	}
	var answer api.ProbeReport
	daemon := where(m.daemon, "--config.file", file, "--web.listen-address", host+":14791")
	printed, err := beside(ctx, daemon, where(append([]string{m.daemon, "probe", host, "--json", "--config.file", file},
		strings.Fields(flags)...)...), func() error {
		_, err := api.Fetch(ctx, "http://"+host+":14791")
		return err
	})
	if err == nil {
		err = json.Unmarshal([]byte(printed), &answer)
	}
	if err != nil {
		return api.Summary{}, err
	}
	return answer.Results[0], nil
}

// fiPingPong returns bytes a second, of which it prints more digits than of the time.
func fiPingPong(ctx context.Context, provider, endpoint string, size, count int) (float64, error) {
	const rateColumn = 3 // from the end
	port := 20000 + rand.N(10000)
	domain := map[string]string{"tcp": "lo", "shm": "shm"}[provider]
	common := fmt.Sprintf("fi_pingpong -p %s -d %s -e %s -S %d -I %d", provider, domain, endpoint, size, count)
	printed, err := beside(ctx, strings.Fields(fmt.Sprint(common, " -B ", port)),
		strings.Fields(fmt.Sprint(common, " -P ", port, " 127.0.0.1")), func() error {
			sockets, err := os.ReadFile("/proc/net/tcp")
			if err == nil && !strings.Contains(string(sockets), fmt.Sprintf(":%04X 00000000:0000 0A", port)) {
				err = errors.New("fi_pingpong does not listen")
			}
			return err
		})
	fields := strings.Fields(printed)
	if err != nil || len(fields) < rateColumn {
		return 0, errors.Join(err, fmt.Errorf("fi_pingpong printed %q", printed))
	}
	megabytes, err := strconv.ParseFloat(fields[len(fields)-rateColumn], 64)
	return megabytes * 1e6, err
}

// beside runs a client once its server is ready, and returns what it prints.
func beside(ctx context.Context, server, client []string, ready func() error) (string, error) {
	serving := exec.CommandContext(ctx, server[0], server[1:]...)
	serving.Env = append(os.Environ(), "IPATH_NO_BACKTRACE=1") // or SIGTERM leaves a file behind
	if err := serving.Start(); err != nil {
		return "", err
	}
	defer func() { _, _ = serving.Process.Signal(syscall.SIGTERM), serving.Wait() }() // the client has told how it went
	if err := lab.Await(ctx, nativePatience, ready); err != nil {
		return "", err
	}
	return output(ctx, client)
}

func output(ctx context.Context, argv []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, nativePatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", argv, err, printed)
	}
	return string(printed), err
}

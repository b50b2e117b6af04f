package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

const loopbackDaemons = 6

// processes are children that end together.
type processes []*exec.Cmd

func (p *processes) start(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	*p = append(*p, cmd)
	return nil
}

func (p *processes) kill() {
	for _, cmd := range *p {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it ends by that signal
	}
}

// benchOverloaded watches healthy daemons on a host with four CPU hogs for each core.
func benchOverloaded(ctx context.Context, out io.Writer) error {
	return watchLoopback(ctx, out, "overloaded", func(ctx context.Context, _ processes) error {
		var hogs processes
		defer hogs.kill()
		for range 4 * runtime.NumCPU() {
			if err := hogs.start("sh", "-c", "while :; do :; done"); err != nil {
				return err
			}
		}
		<-ctx.Done()
		return nil
	})
}

// benchPaused stops a random daemon for 2 to 8 ms, a hundred times a second, as a hypervisor might.
func benchPaused(ctx context.Context, out io.Writer) error {
	return watchLoopback(ctx, out, "paused", func(ctx context.Context, daemons processes) (err error) {
		for ticker := time.Tick(10 * time.Millisecond); ctx.Err() == nil && err == nil; <-ticker {
			daemon := daemons[rand.N(len(daemons))].Process
			err = daemon.Signal(syscall.SIGSTOP)
			time.Sleep(2*time.Millisecond + rand.N(6*time.Millisecond))
			err = errors.Join(err, daemon.Signal(syscall.SIGCONT))
		}
		return err
	})
}

// watchLoopback runs six daemons with the default probes on a tcp rail, and disturbs them for a third of BENCH_MINUTES.
func watchLoopback(
	ctx context.Context, out io.Writer, name string, disturb func(context.Context, processes) error,
) error {
	minutes, err := countFrom("BENCH_MINUTES", defaultMinutes)
	if err != nil {
		return err
	}
	var daemons processes
	defer daemons.kill()
	url, err := startLoopback(ctx, &daemons)
	if err != nil {
		return err
	}
	length := time.Duration(minutes) * time.Minute / 3
	disturbed, stop := context.WithTimeout(ctx, length)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- disturb(disturbed, daemons) }()

	polls, wrong, allClear := 0, 0, 0
	for ticker := time.Tick(pollEvery); disturbed.Err() == nil; <-ticker {
		diagnosis, err := api.FetchFleet[triage.Diagnosis](ctx, url, api.DiagnosisPath, api.Query{})
		polls++
		if err != nil || slices.ContainsFunc(diagnosis.Findings, drill.IsOfNetwork) {
			wrong++
			complain(name, errors.Join(err, errors.New(drill.Printed(diagnosis))))
		} else if diagnosis.Conclusive {
			allClear++
		}
	}
	fmt.Fprintf(out, "%s: for %v, a network finding in %d of %d polls %s; %d others were conclusive\n",
		name, length, wrong, polls, verdict(wrong == 0), allClear)
	return <-ended
}

// startLoopback returns the first daemon's address once it has an all-clear, and every link has a baseline.
func startLoopback(ctx context.Context, daemons *processes) (url string, err error) {
	program, err := lab.Build(ctx, "./cmd/rdmaprobed")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "loopback")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	network := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256))
	for i := 1; i <= loopbackDaemons; i++ {
		file := filepath.Join(dir, fmt.Sprint(i, ".yaml"))
		text := fmt.Sprintf("{control: {listen: %[1]s%[2]d}, "+
			"peers: [{name: 'n[1-%[3]d]', address: '%[1]s[1-%[3]d]'}], "+
			"rails: [{name: r0, transport: tcp}]}", network, i, loopbackDaemons)
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			return "", err
		}
		err := daemons.start(program, "--config.file", file, "--web.listen-address", fmt.Sprint(network, i, ":14791"))
		if err != nil {
			return "", err
		}
	}
	url = network + "1"
	return url, lab.Await(ctx, 3*time.Minute, func() error {
		diagnosis, err := api.FetchFleet[triage.Diagnosis](ctx, url, api.DiagnosisPath, api.Query{})
		if err == nil && (!diagnosis.Conclusive || diagnosis.RulesOut.Seconds < time.Minute.Seconds()) {
			err = errors.New(drill.Printed(diagnosis))
		}
		return err
	})
}

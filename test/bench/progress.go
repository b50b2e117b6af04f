package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const progressWatch = 20 * time.Second

// benchProgress measures what a rail costs whose library must be polled, beside ones that sleep.
func benchProgress(ctx context.Context, out io.Writer) error {
	return onThisMachine(ctx, func(m *machine) error {
		for _, rail := range []string{"transport: tcp", "transport: fabric, provider: tcp",
			"transport: fabric, provider: shm", "transport: psm2"} {
			core, err := m.idleShare(ctx, rail)
			if err != nil {
				return fmt.Errorf("%s: %w", rail, err)
			}
			fmt.Fprintf(out, "progress: {%s} takes %.2f%% of a core\n", rail, 100*core)
		}
		return nil
	})
}

// besidePair runs two daemons with some keys in their configs, and lends use the second.
func (m *machine) besidePair(ctx context.Context, keys string, use func(pid int, url string) error) (err error) {
	hosts := []string{loopbackHost(), loopbackHost()}
	var pid int
	for _, host := range hosts {
		file := filepath.Join(m.dir, host+".yaml")
		config := fmt.Sprintf("{peers: [%s, %s], control: {listen: %s}, %s}", hosts[0], hosts[1], host, keys)
		argv := m.shared.Command(m.daemon, "--config.file", file, "--web.listen-address", host+":14791")
		daemon := exec.CommandContext(ctx, argv[0], argv[1:]...)
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			return err
		}
		if err := daemon.Start(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()) }()
		pid = daemon.Process.Pid
	}
	return use(pid, "http://"+hosts[1]+":14791")
}

// idleShare is what a daemon with the default probes takes of a core.
func (m *machine) idleShare(ctx context.Context, railKeys string) (share float64, err error) {
	err = m.besidePair(ctx, "rails: [{"+railKeys+"}]", func(pid int, url string) error {
		err := lab.Await(ctx, nativePatience, func() error {
			snapshot, err := api.Fetch(ctx, url)
			if err == nil && (len(snapshot.Links) == 0 ||
				slices.ContainsFunc(snapshot.Links, func(l probe.LinkStatus) bool { return l.State == probe.Pending })) {
				err = errors.New("some links have not run")
			}
			return err
		})
		if err != nil {
			return err
		}
		before, unread := cpuTime(pid)
		time.Sleep(progressWatch)
		after, err := cpuTime(pid)
		share = (after - before).Seconds() / progressWatch.Seconds()
		return errors.Join(unread, err)
	})
	return share, err
}

// Command demo runs six Soft-RoCE hosts on a leaf-spine fabric, breaks a cable, and shows the
// diagnosis and the links, until Ctrl-C or for DEMO_SECONDS. Its argument is the
// daemon's binary.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/leafspine"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM,
		syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	if len(os.Args) != 2 {
		return errors.New("give the path of rdmaprobed, or run `make demo`")
	}
	limit, err := demoLength(os.Getenv("DEMO_SECONDS"))
	if err != nil {
		return err
	}
	began := time.Now()
	progress := func(step string) { fmt.Printf("[%3.0fs] %s\n", time.Since(began).Seconds(), step) }

	options := leafspine.Options
	options.Progress = progress
	cluster, nodes, err := node.Boot(ctx, options, os.Args[1])
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, cluster.Close())
		progress("the guest is gone")
	}()
	progress("cabling three leaves, two spines and six hosts")
	fabric, err := leafspine.Build(ctx, nodes[0])
	if err != nil {
		return err
	}
	progress("starting rdmaprobed on each host, and waiting until they have traced their paths")
	if err := fabric.Start(ctx, leafspine.NamedSwitches); err != nil {
		return err
	}
	if err := fabric.AwaitRails(ctx, leafspine.IsMapped); err != nil {
		return err
	}
	progress("breaking a cable: no packet now passes between leaf2 and spine1")
	if err := breakCable(ctx, fabric); err != nil {
		return err
	}
	progress("host11 has found it")
	return show(ctx, nodes, limit)
}

// breakCable leaves it broken, for the page and the commands to be tried on.
func breakCable(ctx context.Context, fabric *leafspine.Fabric) error {
	if _, err := fabric.Drop(ctx, map[string]string{"leaf2": "iifname up1", "spine1": "iifname down2"}); err != nil {
		return err
	}
	return lab.Await(ctx, time.Minute, func() error {
		diagnosis, err := fabric.Diagnose(ctx, api.Query{})
		if err == nil && (len(diagnosis.Findings) == 0 || diagnosis.Findings[0].Scope != triage.ScopeCable) {
			return errors.New("diagnose names no cable")
		}
		return err
	})
}

// demoLength is negative for no limit.
func demoLength(seconds string) (time.Duration, error) {
	if seconds == "" {
		return -1, nil
	}
	count, err := strconv.ParseUint(seconds, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("DEMO_SECONDS is %q; it must be a whole number of seconds", seconds)
	}
	return time.Duration(count) * time.Second, nil
}

// show redraws a terminal, and appends to anything else.
func show(ctx context.Context, nodes node.Nodes, limit time.Duration) error {
	var over <-chan time.Time
	if limit >= 0 {
		over = time.After(limit)
	}
	_, rows, err := term.GetSize(int(os.Stdout.Fd()))
	refresh, home := 2*time.Second, "\x1b[H\x1b[2J"
	if err != nil {
		refresh, home, rows = 10*time.Second, "\n", 0
	}
	for {
		frame, err := draw(ctx, nodes, rows)
		if err != nil {
			return err
		}
		fmt.Print(home, frame)
		select {
		case <-ctx.Done():
			return nil
		case <-over:
			return nil
		case <-time.After(refresh):
		}
	}
}

// draw cuts the table, which is worst first, to fit a terminal of this many rows.
func draw(ctx context.Context, nodes node.Nodes, rows int) (string, error) {
	snapshots, err := nodes.Status(ctx)
	if err != nil {
		return "", err
	}
	diagnosis, err := nodes[0].Diagnose(ctx, api.Query{})
	if err != nil {
		return "", err
	}
	var table, footer strings.Builder
	table.WriteString("$ rdmaprobed diagnose\n")
	if err := view.WriteDiagnosis(&table, diagnosis, time.Local); err != nil {
		return "", err
	}
	table.WriteString("\n")
	if err := (view.Layout{}).Status(&table, snapshots...); err != nil {
		return "", err
	}
	footer.WriteString("\nThe NICs are emulated: expect milliseconds, where hardware takes microseconds.\n")
	fmt.Fprintf(&footer, "The page: %[1]s/   Metrics: %[1]s/metrics\n"+
		"Try: bin/rdmaprobed matrix --url %[1]s\nCtrl-C ends the demo.\n", nodes[0].URL())

	lines := strings.Split(strings.TrimSuffix(table.String(), "\n"), "\n")
	if room := rows - strings.Count(footer.String(), "\n") - 2; rows > 0 && room > 0 && len(lines) > room {
		lines = append(lines[:room], fmt.Sprintf("(%d more lines; the worst come first)", len(lines)-room))
	}
	return strings.Join(lines, "\n") + "\n" + footer.String(), nil
}

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/test/compat"
)

// The order of the figures in each comparison with the release. The control is the release again.
const (
	present = iota
	released
	control
	yardstick // perftest, on Soft-RoCE only
)

// againstRelease are the comparisons with perftest that the release takes part in.
var againstRelease = []string{"read-lat", "write-bw"}

// benchRelease runs this build and the last release side by side.
func benchRelease(ctx context.Context, out io.Writer) error {
	pairs, err := countFrom("BENCH_PAIRS", defaultPairs)
	if err != nil {
		return err
	}
	ours, err := lab.Build(ctx, "./test/bench")
	if err != nil {
		return err
	}
	theirs, err := compat.Build(ctx, compat.ReleaseBench)
	if err != nil {
		return err
	}
	programs := []string{present: ours, released: theirs, control: theirs}
	if err := compareWindows(ctx, programs, pairs, out); err != nil {
		return err
	}
	if err := compareFootprints(ctx, programs, out); err != nil {
		return err
	}
	return inLab(ctx, 2, func(nodes node.Nodes) error { return compareOnSoftRoCE(ctx, nodes, pairs, out) })
}

func printRatios(out io.Writer, name string, figures []float64, format func(float64) string) {
	fmt.Fprintf(out, "release: %s: this build %s, %.7s %s: %.2f×; the release against itself %.2f×\n",
		name, format(figures[present]), compat.Release, format(figures[released]),
		figures[present]/figures[released], figures[control]/figures[released])
}

// printedFigure is a number in what a benchmark prints. Each build is measured by its own benchmark program.
type printedFigure struct {
	name, unit string
	pattern    *regexp.Regexp
}

func (p printedFigure) format(figure float64) string { return fmt.Sprintf("%.2f %s", figure, p.unit) }

var (
	windowFigure     = printedFigure{"timed window", "ns", regexp.MustCompile(`timed window: .* mean ([\d.]+) ns`)}
	footprintFigures = []printedFigure{
		{"CPU with 32 peers on 8 rails", "% of a core", regexp.MustCompile(`rails take ([\d.]+)% of a core`)},
		{"peak RSS", "MiB", regexp.MustCompile(`peak RSS ([\d.]+) MiB`)},
		{"CPU for a scrape", "ms", regexp.MustCompile(`a scrape takes ([\d.]+) ms`)},
	}
)

// readFigures runs a benchmark until it has printed the wanted figures, which must come in order.
func readFigures(ctx context.Context, program, benchmark string, wanted ...printedFigure) ([]float64, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := exec.CommandContext(ctx, program, benchmark)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	printed, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var figures []float64
	for lines := bufio.NewScanner(printed); len(figures) < len(wanted) && lines.Scan(); {
		if match := wanted[len(figures)].pattern.FindStringSubmatch(lines.Text()); match != nil {
			figure, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only a number
			figures = append(figures, figure)
		}
	}
	stop()
	ended := cmd.Wait()
	if len(figures) < len(wanted) {
		return nil, errors.Join(ended,
			fmt.Errorf("%s %s did not print its %s", program, benchmark, wanted[len(figures)].name))
	}
	return figures, nil
}

func compareWindows(ctx context.Context, programs []string, pairs int, out io.Writer) error {
	medians, err := interleave(windowFigure.name, pairs, len(programs), func(i int) (float64, error) {
		figures, err := readFigures(ctx, programs[i], "null", windowFigure)
		if err != nil {
			return 0, err
		}
		return figures[0], nil
	})
	if err == nil {
		printRatios(out, windowFigure.name, medians, windowFigure.format)
	}
	return err
}

// compareFootprints runs the programs at the same time, since each takes minutes and is mostly idle.
func compareFootprints(ctx context.Context, programs []string, out io.Writer) error {
	byProgram := make([][]float64, len(programs))
	runs, ctx := errgroup.WithContext(ctx)
	for i, program := range programs {
		runs.Go(func() (err error) {
			byProgram[i], err = readFigures(ctx, program, "scale", footprintFigures...)
			return err
		})
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	for i, figure := range footprintFigures {
		figures := []float64{byProgram[present][i], byProgram[released][i], byProgram[control][i]}
		printRatios(out, figure.name, figures, figure.format)
	}
	return nil
}

func compareOnSoftRoCE(ctx context.Context, nodes node.Nodes, pairs int, out io.Writer) error {
	ours, err := startBench(ctx, nodes)
	if err != nil {
		return err
	}
	theirs, err := startReleaseBeside(ctx, nodes, *ours)
	if err != nil {
		return err
	}
	for _, c := range named(comparisons, againstRelease) {
		medians, err := interleave(c.name, pairs, yardstick+1, func(i int) (float64, error) {
			switch i {
			case present:
				return c.ours(ctx, ours)
			case yardstick:
				return c.theirs(ctx, ours)
			default:
				return c.ours(ctx, theirs)
			}
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		printRatios(out, c.name, medians, c.format)
		fmt.Fprintf(out, "release: %s: %s %s: this build %.2f×, the release %.2f×; %d pairs\n",
			c.name, c.peer, c.format(medians[yardstick]),
			medians[present]/medians[yardstick], medians[released]/medians[yardstick], pairs)
	}
	return nil
}

// startReleaseBeside gives the release ports of its own, so that each build is answered by its own daemon.
func startReleaseBeside(ctx context.Context, nodes node.Nodes, b bench) (*bench, error) {
	const file = "/etc/rdmaprobed/release.yaml"
	const config = `{peers: ["node[1-2]"], probes: [], control: {listen: ":14892", cm_port: 14893}}`
	built, err := compat.Build(ctx, "./cmd/rdmaprobed")
	if err != nil {
		return nil, err
	}
	program, err := nodes[0].Lab().InstallAs(ctx, built, "rdmaprobed-release")
	if err != nil {
		return nil, err
	}
	program += " --config.file " + file
	if err := nodes.Each(func(n *node.Node) error { return n.WriteFile(ctx, file, []byte(config)) }); err != nil {
		return nil, err
	}
	if _, err := nodes[1].Start(ctx, program+" --web.listen-address :14891"); err != nil {
		return nil, err
	}
	b.client = &node.Node{Guest: nodes[0].Guest, Program: program}
	return &b, lab.Await(ctx, time.Minute, func() error {
		_, err := nodes[1].Run(ctx, "ss -Hltn sport = :14891 | grep -q .")
		return err
	})
}

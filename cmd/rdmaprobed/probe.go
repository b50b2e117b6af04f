package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/term"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/mesh"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

type probeFlags struct {
	request     mesh.Request
	configFile  *string
	peer        string
	spec        map[string]string // the probe keys that were given
	path        string
	sweep, json bool
}

func probeCommand(app *kingpin.Application, configFile *string) command {
	f := &probeFlags{configFile: configFile, spec: map[string]string{}}
	cmd := app.Command("probe", "Take one measurement now, against a peer's daemon. "+
		"Without flags: the latency of 64-byte writes, on every rail.")
	cmd.Arg("peer", "The name or address of a configured peer.").Required().StringVar(&f.peer)
	for _, key := range config.SpecKeys() {
		cmd.Flag(key.Flag(), key.Help).SetValue(specFlag{key, f.spec})
	}
	cmd.Flag("rail", "Only this local rail; by default, each in turn.").StringVar(&f.request.Rail)
	cmd.Flag("dst-rail", "The peer's rail; by default, the one that pairs with the local one.").
		StringVar(&f.request.DstRail)
	cmd.Flag("path", "The ECMP path, as in the path label.").Default("0").StringVar(&f.path)
	cmd.Flag("sweep", "Measure every power of two from 2 B to 8 MiB.").BoolVar(&f.sweep)
	cmd.Flag("trace", "Also list the routers of the path, there and back.").BoolVar(&f.request.Trace)
	cmd.Flag("force", "Transfer even on a busy port. Needs root or the secret.").BoolVar(&f.request.Force)
	cmd.Flag("json", "Print JSON.").BoolVar(&f.json)
	return f.run
}

// specFlag keeps a probe key's text for the config package to parse.
type specFlag struct {
	key   config.SpecKey
	given map[string]string
}

func (s specFlag) Set(text string) error {
	s.given[s.key.Name] = text
	return nil
}

func (s specFlag) String() string   { return s.given[s.key.Name] }
func (s specFlag) IsBoolFlag() bool { return s.key.Bool }

func (f *probeFlags) run(ctx context.Context) (api.Verdict, error) {
	cfg, err := config.Load(*f.configFile)
	if err != nil {
		return api.Unhealthy, err
	}
	request := f.request
	if request.Probes, err = plan.OnDemand(cfg, f.spec, f.sweep); err != nil {
		return api.Unknown, err
	}
	if request.Trace && (f.sweep || request.Probes[0].Spec.Kind == probe.CM) {
		return api.Unknown, errors.New("--trace follows one link; leave out --sweep and --kind cm")
	}
	path, err := strconv.ParseUint(f.path, 10, 8)
	if err != nil {
		return api.Unknown, fmt.Errorf("--path is %q; it must be from 0 to 255", f.path)
	}
	i := slices.IndexFunc(cfg.Peers, func(p config.Peer) bool {
		return config.SameNode(p.Name, f.peer) || p.Host == f.peer
	})
	if i < 0 {
		return api.Unknown, fmt.Errorf("%q is not a peer in %s; check the name, or list it there and on that node",
			f.peer, *f.configFile)
	}
	request.Config = cfg
	request.Self = identify(ctx, cfg)
	request.Peer = cfg.Peers[i]
	request.Path = int(path)

	interactive := term.IsTerminal(int(os.Stdout.Fd())) && !f.json
	if interactive {
		request.Progress = func(m api.Measurement, done float64) { fmt.Print(view.ProgressBar(m, done)) }
	}
	measurements, err := mesh.Measure(ctx, request)
	if interactive {
		fmt.Print(view.EraseLine)
	}
	if ctx.Err() != nil && len(measurements) == 0 {
		err = errors.New("interrupted before anything was measured")
	}
	if len(measurements) == 0 {
		return api.Unknown, err
	}
	verdict := judge(measurements)
	if err != nil && verdict == api.Healthy {
		verdict = api.Unknown
	}
	if f.json {
		return printMeasurementsJSON(verdict, measurements, err)
	}
	verdict, printErr := f.print(verdict, request.Peer.Name, measurements, interactive)
	return verdict, errors.Join(err, printErr)
}

// printMeasurementsJSON prints the results, and the error that cut them short, as one document.
func printMeasurementsJSON(verdict api.Verdict, measurements []api.Measurement, cause error) (api.Verdict, error) {
	document := struct {
		api.ProbeReport
		errorJSON
	}{ProbeReport: api.Summarize(measurements)}
	if cause != nil {
		document.Error = cause.Error()
		cause = printedAsJSON{cause}
	}
	verdict, err := printed(verdict, printJSON(document))
	return verdict, errors.Join(cause, err)
}

func (f *probeFlags) print(
	verdict api.Verdict, peer string, measurements []api.Measurement, interactive bool,
) (api.Verdict, error) {
	if !slices.ContainsFunc(measurements, func(m api.Measurement) bool { return m.Result.Attempts > 0 }) {
		first := measurements[0].Result // an empty table would only hide the cause
		return verdict, fmt.Errorf("nothing was measured (%s): %s", first.Reason, format.Clean(first.Detail))
	}
	errs := []error{view.WriteMeasurements(os.Stdout, peer, measurements)}
	for _, m := range measurements {
		if interactive && !f.sweep {
			errs = append(errs, view.WriteHistogram(os.Stdout, m))
		}
	}
	return printed(verdict, errs...)
}

// judge is Unhealthy if any attempt failed or any link is lossy or slow, and otherwise
// Unknown if any measurement has no figure.
func judge(measurements []api.Measurement) api.Verdict {
	verdict := api.Healthy
	for _, m := range measurements {
		if m.Result.Failures > 0 || m.Lossy || m.Slow {
			return api.Unhealthy
		}
		if len(m.Result.Samples) == 0 && m.Result.BytesPerSecond == 0 {
			verdict = api.Unknown
		}
	}
	return verdict
}

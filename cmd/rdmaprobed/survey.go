package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/term"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/mesh"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

var surveyStatuses = map[triage.Grade]api.Verdict{
	triage.Pass: api.Healthy, triage.Fail: api.Unhealthy, triage.Untested: api.Unknown,
}

type surveyFlags struct {
	configFile         *string
	nodes, passMark    string
	rounds             int
	force, all, asJSON bool
}

func surveyCommand(app *kingpin.Application, configFile *string) command {
	f := &surveyFlags{configFile: configFile}
	cmd := app.Command("survey", "Measure every pair of some nodes now, and pass or fail each port. "+
		"Needs root or the secret.")
	cmd.Flag("nodes", "A host list of configured peers.").Required().PlaceHolder("LIST").StringVar(&f.nodes)
	cmd.Flag("pass-mark", "The share of its rate that a port must reach.").Default("80%").StringVar(&f.passMark)
	cmd.Flag("rounds", "At most so many partners for each node. By default, all for up to 64 nodes.").
		PlaceHolder("N").IntVar(&f.rounds)
	cmd.Flag("force", "Transfer even on busy ports.").BoolVar(&f.force)
	cmd.Flag("all", "Show every port, and not just the worst.").BoolVar(&f.all)
	cmd.Flag("json", "Print JSON, which 'rank --against' takes.").BoolVar(&f.asJSON)
	return f.run
}

func (f *surveyFlags) run(ctx context.Context) (api.Verdict, error) {
	passMark, err := units.ParseShare(f.passMark)
	if err != nil {
		return api.Unknown, fmt.Errorf("--pass-mark %w", err)
	}
	if f.rounds < 0 {
		return api.Unknown, errors.New("--rounds is negative; give a count, or leave it out")
	}
	cfg, err := config.Load(*f.configFile)
	if err != nil {
		return api.Unknown, err
	}
	nodes, err := f.peers(cfg)
	if err != nil {
		return api.Unknown, fmt.Errorf("--nodes: %w", err)
	}
	survey, err := mesh.OpenSurvey(ctx, cfg, identify(ctx, cfg), nodes, f.force)
	if err != nil {
		return api.Unknown, err
	}
	defer survey.Close()
	result := f.measure(ctx, survey, passMark)
	if f.asJSON {
		return printed(surveyStatuses[result.Verdict], printJSON(result))
	}
	return printed(surveyStatuses[result.Verdict], view.WriteSurvey(os.Stdout, view.ScreenOf(os.Stdout), result, f.all))
}

func (f *surveyFlags) peers(cfg *config.Config) (peers []config.Peer, err error) {
	names, err := hostlist.Expand(f.nodes)
	if err != nil {
		return nil, err
	}
	find, chosen := cfg.PeerFinder(), map[int]bool{}
	for _, name := range names {
		i, listed := find(name)
		if !listed {
			return nil, fmt.Errorf("%.80q is not a peer in %s; check the name, or list it on every node", name, *f.configFile)
		}
		if !chosen[i] {
			chosen[i], peers = true, append(peers, cfg.Peers[i])
		}
	}
	if len(peers) < 2 {
		return nil, errors.New("one node has no pair; add two or three that are known to be good")
	}
	return peers, nil
}

// measure runs the rounds, and then again the pairs that leave a doubt. Its plan and progress go to standard error.
func (f *surveyFlags) measure(ctx context.Context, survey *mesh.Survey, passMark float64) triage.Survey {
	var readings []api.Reading
	if nodes := survey.Nodes(); len(nodes) > 1 {
		if f.rounds == 0 {
			f.rounds = plan.DefaultRounds(len(nodes))
		}
		rounds := plan.Rounds(nodes, f.rounds)
		takes := time.Duration(len(rounds)) * plan.RoundTime(survey.Snapshot)
		fmt.Fprintln(os.Stderr, view.SurveyPlan(len(nodes), len(rounds)*len(rounds[0]), len(rounds), takes))
		readings = runRounds(ctx, survey, "Round", rounds)
	}
	result := triage.GradeSurvey(survey.Snapshot, readings, passMark)
	for tries := 0; tries < triage.MostRechecks && len(result.Recheck) > 0 && ctx.Err() == nil; tries++ {
		readings = append(readings, runRounds(ctx, survey, "Recheck", plan.Pack(result.Recheck))...)
		result = triage.GradeSurvey(survey.Snapshot, readings, passMark)
	}
	if ctx.Err() != nil {
		result.Interrupt()
	}
	return result
}

func runRounds(ctx context.Context, survey *mesh.Survey, stage string, rounds []plan.Round) (readings []api.Reading) {
	before, after := "", "\n"
	if term.IsTerminal(int(os.Stderr.Fd())) {
		before, after = view.EraseLine, ""
		defer fmt.Fprint(os.Stderr, view.EraseLine)
	}
	started := time.Now()
	for i, round := range rounds {
		readings = append(readings, survey.Run(ctx, round)...)
		if ctx.Err() != nil {
			break
		}
		fmt.Fprint(os.Stderr, before, view.SurveyProgress(stage, i+1, len(rounds), time.Since(started)), after)
	}
	return readings
}

//go:build lab

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestTheReleaseAndThisBuildWorkTogetherOverTCP(t *testing.T) {
	f := startFleet(t, "")
	f.CheckInterworking(t)
	t.Run("every output is still there", f.CheckOutputs)
	t.Run("every output of a failure is still there", f.CheckOutputsOfAFailure)
	t.Run("the release's snapshot opens", func(t *testing.T) { checkSnapshot(t, f.Old, f.New) })
	t.Run("the release opens a new snapshot", func(t *testing.T) { checkSnapshot(t, f.New, f.Old) })
}

func TestTheReleaseAndThisBuildShareASecret(t *testing.T) {
	startFleet(t, "a secret that all three nodes have in a file").CheckInterworking(t)
}

// checkSnapshot needs the spare daemon to have been found dead.
func checkSnapshot(t *testing.T, saver, opener Node) {
	file := filepath.Join(t.TempDir(), "snapshot.json")
	snapshot, _ := saver.Run(t, "matrix --json --url "+saver.URL())
	testkit.Check(t, os.WriteFile(file, []byte(snapshot), 0o600))
	output, status := opener.Run(t, "diagnose --json --snapshot "+file)
	if status != 1 || !blamesADaemon(t, output) {
		t.Errorf("%s does not find the dead daemon in the snapshot of %s:\n%s", opener.Name(), saver.Name(), output)
	}
}

func TestEveryFlagOfTheReleaseIsStillThere(t *testing.T) {
	release, present := builds(t)
	commands := commandsOf(t, &localNode{program: present})
	for name, old := range commandsOf(t, &localNode{program: release}) {
		if _, exists := commands[name]; !exists {
			t.Errorf("the command %q is gone", name)
		}
		if lost := old.flags.without(commands[name].flags); len(lost) > 0 {
			t.Errorf("the command %q has lost %q", name, lost)
		}
	}
}

func TestEveryConfigOfTheReleaseMeansTheSame(t *testing.T) {
	release, present := builds(t)
	files := testkit.Must(filepath.Glob(filepath.Join(testkit.Must(Source(t.Context())), "configs", "*.yaml")))
	if len(files) == 0 {
		t.Fatal("the release has no configs")
	}
	for _, file := range files {
		if lost := settingsOf(t, release, file).without(settingsOf(t, present, file)); len(lost) > 0 {
			t.Errorf("%s has lost or changed %q", filepath.Base(file), lost)
		}
	}
}

// settingsOf returns each setting of a config, with every default filled in, as in ".probes[0].size: 64".
func settingsOf(t *testing.T, program, file string) names {
	output, status := (&localNode{program: program}).Run(t, "check-config "+file)
	var config map[string]any
	if err := yaml.Unmarshal([]byte(output), &config); err != nil || status != 0 || len(config) == 0 {
		t.Fatalf("%s check-config %s ended with status %d (%v):\n%s", program, file, status, err, output)
	}
	settings := names{}
	addSettings(settings, "", config)
	return settings
}

func addSettings(settings names, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			addSettings(settings, path+"."+key, inner)
		}
	case []any:
		for i, inner := range value {
			addSettings(settings, fmt.Sprintf("%s[%d]", path, i), inner)
		}
	default:
		settings[fmt.Sprintf("%s: %v", path, value)] = true
	}
}

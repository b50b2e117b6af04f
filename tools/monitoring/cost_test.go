package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// BenchmarkRules reports the CPU time that one evaluation of each file takes for
// a healthy node with 8 rails and 16 peers: promtool's with it, less that without.
func BenchmarkRules(b *testing.B) {
	const evaluations, length = 21, 10 * time.Minute
	s := scenario{fleet: fleet{groups: "aaaaaabbbbbbccccc", rails: 8, railScope: true, kinds: []string{"bandwidth", "cm"}}}
	dir := b.TempDir()
	must(b, write(dir, shipped))
	test := s.promtoolTest(dir, length, length)
	test.Order = nil
	cpu := func(files ...string) float64 {
		test.RuleFiles = nil
		for _, name := range files {
			test.RuleFiles = append(test.RuleFiles, filepath.Join(dir, "prometheus/rules", name))
		}
		content, err := yamlFile(test)
		must(b, err)
		path := filepath.Join(dir, "test.yml")
		must(b, os.WriteFile(path, content, 0o644))
		promtool := exec.Command("promtool", "test", "rules", path)
		must(b, promtool.Run())
		spent := promtool.ProcessState.UserTime() + promtool.ProcessState.SystemTime()
		return spent.Seconds() * 1e3 / evaluations / float64(len(s.fleet.groups))
	}
	for b.Loop() {
		none, links, all := cpu("alerts.yml"), cpu("links.yml", "alerts.yml"), cpu("*.yml")
		b.ReportMetric(links-none, "links-ms/node")
		b.ReportMetric(all-links, "fleet-ms/node")
	}
}

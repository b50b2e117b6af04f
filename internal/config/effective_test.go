package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// specsOnRails is what the probes of c do on each of its rails.
func specsOnRails(c *Config) (specs []probe.Spec) {
	for _, p := range c.Probes {
		for _, rail := range c.Rails {
			specs = append(specs, p.SpecOn(rail))
		}
	}
	return specs
}

func checkReadsBack(c *Config) error {
	effective, err := c.YAML()
	if err != nil || len(effective) > maxFileBytes {
		return err
	}
	again, err := Parse("effective", effective)
	if err != nil {
		return fmt.Errorf("%w\nin:\n%s", err, effective)
	}
	diff := cmp.Diff(c, again, compareAll, cmpopts.IgnoreFields(Probe{}, "ownDSCP", "ownServiceLevel"))
	// A value that a probe inherits and that no rail overrides may become its own.
	if diff += cmp.Diff(specsOnRails(c), specsOnRails(again)); diff != "" {
		return fmt.Errorf("(-first +read back):\n%s\nin:\n%s", diff, effective)
	}
	return nil
}

// someOf draws the inside of a flow mapping from "key: value|value" choices.
func someOf(t *rapid.T, choices ...string) string {
	var text strings.Builder
	for _, choice := range choices {
		key, values, _ := strings.Cut(choice, ": ")
		if rapid.Bool().Draw(t, "has "+key) {
			fmt.Fprintf(&text, "%s: %s, ", key, rapid.SampledFrom(strings.Split(values, "|")).Draw(t, key))
		}
	}
	return text.String()
}

func drawFile(t *rapid.T) string {
	const names = `a|"null"|no|"010"|"<<"|"é: #"|"*x"|'"'`
	common := []string{
		"dscp: 0|26", "service_level: 0|3", "interval: 10ms|90s", "timeout: 1.5s",
		"paths: 1|4", "cross_rail: yes|no", "retry_count: 0",
	}
	latency := []string{"samples: 1|9", "wait: Poll", "stall_threshold: auto|1500us"}
	bandwidth := []string{
		"op: read|send", "size: 1|64MiB", "bytes: 1g", "depth: 32", "post_list: 0|8", "verify: true|false",
	}
	file := fmt.Sprintf("peers: ['n[08-11]', '::1', 'm:1', {name: 'true', address: 'fd00::1', %s}]\n",
		someOf(t, "group: "+names))
	file += fmt.Sprintf("<<: {%s}\n", someOf(t, "node: "+names))
	file += fmt.Sprintf("control: {%s}\n", someOf(t, "listen: 1|'[::1]:2'|mgmt", "cm_port: 3", "secret_file: /etc/s"))
	file += fmt.Sprintf("limits: {%s}\n",
		someOf(t, "bandwidth_share: 0|0.07%", "busy_share: 29%", "cm_per_second: 0.3",
			"qps_per_rail: 1", "memory_per_rail: 3MiB", "qps_per_peer: 2", "memory_per_peer: 1k"))
	file += fmt.Sprintf("metrics: {%s}\n",
		someOf(t, "scope: rail", "histograms: native", "buckets: {cm: [3ns, 0.1]}|{bandwidth: 1.1Gbit}"))
	file += fmt.Sprintf("discovery: {%s}\n", someOf(t, "exclude: []|'mlx5_[8-10]:1'|['*np0', 'eth[a-c]']"))
	file += fmt.Sprintf("history: {%s}\n", someOf(t, "directory: /data|''", "retention: 90m|2w", "max_size: 1g"))
	file += fmt.Sprintf("defaults: {%s%s%s%s}\n", someOf(t, common...), someOf(t, latency...),
		someOf(t, bandwidth...), someOf(t, "inline: 0|true", "rails: r"))
	if rapid.Bool().Draw(t, "has rails") {
		file += fmt.Sprintf("rails: [{name: r, %s}, {transport: tcp, %s}]\n",
			someOf(t, "dscp: 0|46", "service_level: 0|5", "device: mlx5_0|no", "port: 2",
				"pci: '3b:00.0'", "pkey: 1", "mtu: 1k", "gid_index: 0", "connect: cm"),
			someOf(t, "dscp: 8", "rate: 2.5Gbit", "subnet: 'fd00::/64'|192.0.2.1",
				"nodes: 'n[08-09]'", "interface: eth0"))
	}
	if rapid.Bool().Draw(t, "has probes") {
		file += fmt.Sprintf("probes: [{name: l, %s%s%s}, {name: b, kind: bandwidth, %s%s}, {name: cm, kind: cm, %s}]\n",
			someOf(t, common...), someOf(t, latency...), someOf(t, "op: cmp_swap|send_imm", "rails: []|r"),
			someOf(t, common...), someOf(t, bandwidth...), someOf(t, "connections: 2", "built_in: true"))
	}
	return file
}

func TestEffectiveConfigReadsBackTheSame(t *testing.T) {
	files := rapid.Custom(drawFile)
	for seed := range 200 {
		if err := checkReadsBack(mustParse(t, files.Example(seed))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

var problemLine = regexp.MustCompile(`^f(:[1-9]\d*)?: [^\x00-\x1f]+; [^\x00-\x1f]+$`)

func FuzzFileIsRefusedClearlyOrReadsBack(f *testing.F) {
	for _, path := range examplePaths(f) {
		data, err := os.ReadFile(path)
		testkit.Check(f, err)
		f.Add(data)
	}
	for _, mistake := range mistakes {
		f.Add([]byte(mistake.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse("f", data)
		if err == nil {
			if err := checkReadsBack(c); err != nil {
				t.Fatal(err)
			}
			return
		}
		for line := range strings.SplitSeq(err.Error(), "\n") {
			if !problemLine.MatchString(line) {
				t.Fatalf("%q is not FILE:LINE: cause; remedy", line)
			}
		}
	})
}

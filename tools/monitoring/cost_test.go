package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

// BenchmarkRules reports what one evaluation of each group takes Prometheus, for
// each healthy node with 8 rails and 16 peers: the least time, once the windows are full.
func BenchmarkRules(b *testing.B) {
	const filling, scrapes = 45, 75
	f := fleet{groups: "aaaaaabbbbbbccccc", rails: 8, railScope: true, kinds: []string{"bandwidth", "cm"}}
	values := f.record(scrapes*scrapeInterval, 0, nil)
	var served atomic.Int64
	daemons := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var text bytes.Buffer
		scrape := min(served.Add(1), scrapes)
		for series, history := range values {
			text.WriteString(series + " " + history[scrape] + "\n")
		}
		_, _ = text.WriteTo(w) // Prometheus reports a scrape that is cut short
	}))
	defer daemons.Close()
	prometheus := startPrometheus(b, daemons.Listener.Addr())

	least, deadline := map[string]float64{}, time.Now().Add(5*time.Minute)
	for ; served.Load() < scrapes; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			b.Fatalf("Prometheus made only %d scrapes", served.Load())
		}
		if served.Load() < filling {
			continue
		}
		for group, seconds := range evaluationTimes(b, prometheus) {
			if before, ok := least[group]; !ok || seconds < before {
				least[group] = seconds
			}
		}
	}
	for group, seconds := range least {
		b.ReportMetric(seconds*1e3/float64(len(f.groups)), group+"-ms/node")
	}
}

func startPrometheus(b *testing.B, target net.Addr) (address string) {
	dir := b.TempDir()
	must(b, write(dir, options{speedup: maxSpeedup}))
	config := filepath.Join(dir, "prometheus/prometheus.yml")
	must(b, os.WriteFile(config, fmt.Appendf(nil, `rule_files: [rules/*.yml]
scrape_configs: [{job_name: model, scrape_interval: %s, honor_labels: true, static_configs: [{targets: [%q]}]}]
`, newTiming(maxSpeedup).scrape, target), 0o644))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	address = free.Addr().String()
	must(b, free.Close())
	server := exec.Command("prometheus", "--config.file="+config, "--storage.tsdb.path="+dir,
		"--web.listen-address="+address)
	must(b, server.Start())
	b.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	return address
}

func evaluationTimes(b *testing.B, prometheus string) map[string]float64 {
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Get("http://" + prometheus + "/api/v1/rules")
	must(b, err)
	defer response.Body.Close()
	var answer struct {
		Data struct {
			Groups []struct {
				Name           string
				EvaluationTime float64
			}
		}
	}
	must(b, json.NewDecoder(response.Body).Decode(&answer))
	seconds := map[string]float64{}
	for _, group := range answer.Data.Groups {
		seconds[group.Name] = group.EvaluationTime
	}
	return seconds
}

//go:build lab

package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestAPlaceThatIsDownMutesOnlyItsLesserAlerts(t *testing.T) {
	const critical, warning = " severity=critical", " severity=warning"
	heard := []string{
		"RdmaNodeDown node=a" + critical,
		"RdmaDown scope=rail node=b rail=r0" + critical,
		"RdmaDown scope=group group=g rail=r1" + critical,
		"RdmaDown scope=fabric rail=r2" + critical,
		"RdmaDown scope=rail node=c rail=r2" + critical,
		"RdmaLoss scope=rail node=b rail=r3" + warning,
		"RdmaLoss scope=rail node=d group=h rail=r1" + warning,
		"RdmaReloadFailed node=b" + warning,
	}
	muted := []string{
		"RdmaProberSilent node=a" + warning,
		"RdmaLoss scope=rail node=b rail=r0" + warning,
		"RdmaLoss scope=rail node=e group=g rail=r1" + warning,
		"RdmaLatency scope=rail node=f rail=r2" + warning,
	}
	s := generate(t, quickRules)
	url := "http://" + s.serveAlertmanager()
	s.await(func() error {
		_, err := get(t.Context(), url+"/-/ready")
		return err
	})
	amtool := func(args ...string) string {
		args = append(args, "--alertmanager.url="+url, "--no-version-check")
		output, err := exec.CommandContext(t.Context(), "amtool", args...).CombinedOutput()
		if err != nil {
			t.Fatalf("amtool %q: %v\n%s", args, err, output)
		}
		return string(output)
	}
	for _, alert := range slices.Concat(heard, muted) {
		summary := "--annotation=summary=" + strings.ReplaceAll(alert, " ", "/")
		amtool(append(strings.Fields("alert add "+alert), "service=rdmaprobed", summary)...)
	}
	active := amtool("alert", "query", "--active")
	for _, alert := range slices.Concat(heard, muted) {
		got, want := strings.Contains(active, strings.ReplaceAll(alert, " ", "/")), slices.Contains(heard, alert)
		if got != want {
			t.Errorf("%s: heard is %v, want %v", alert, got, want)
		}
	}
}

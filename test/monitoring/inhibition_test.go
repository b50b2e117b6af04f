package monitoring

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
	s := generate(t, quick)
	url := "--alertmanager.url=http://" + s.serveAlertmanager()
	amtool := func(args ...string) (output []byte) {
		s.await(func() (err error) {
			output, err = exec.CommandContext(t.Context(), "amtool", append(args, url, "--no-version-check")...).Output()
			return err
		})
		return output
	}
	for _, alert := range slices.Concat(heard, muted) {
		amtool(strings.Fields("alert add " + alert + " service=rdmaprobed --annotation=summary=" + strings.ReplaceAll(alert, " ", "/"))...)
	}
	active := string(amtool("alert", "query", "--active"))
	for _, alert := range slices.Concat(heard, muted) {
		if got, want := strings.Contains(active, strings.ReplaceAll(alert, " ", "/")), slices.Contains(heard, alert); got != want {
			t.Errorf("%s: heard is %v, want %v", alert, got, want)
		}
	}
}

//go:build long

package kubernetes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// render gives a chart's objects for a cluster with the Prometheus operator, or else Helm's error.
func render(t *testing.T, chart, values string) (string, error) {
	helm := exec.CommandContext(t.Context(), "helm", "template", "probe", chart,
		"--api-versions=monitoring.coreos.com/v1", "--values=-")
	helm.Env, helm.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(values)
	output, err := helm.CombinedOutput()
	return string(output), err
}

func TestAValueThatIsLeftEmptyOrNullIsLeftOut(t *testing.T) {
	for values, want := range map[string]string{
		"config:":                            "peer_files",
		"prometheus: {labels: , alerts: }":   "alert: RdmaDown",
		"grafana: {labels: }":                "RDMA fleet",
		"nodeSelector: {pool: a, old: null}": `"--selector=feature.node.kubernetes.io/rdma.capable=true,pool=a"`,
	} {
		if output, err := render(t, chart, values); err != nil || !strings.Contains(output, want) ||
			strings.Contains(output, `"old"`) {
			t.Errorf("%s does not give %s (error %v):\n%.500s", values, want, err, output)
		}
	}
}

func TestAValueThatWouldHaveNoEffectIsRefusedByName(t *testing.T) {
	for values, name := range map[string]string{
		"prometheus: {alerts: {RdmaLoss: {severity: critical}}}": "severity",
		"prometheus: {alerts: {RdmaLoss: {for: 600}}}":           "RdmaLoss",
		"config: {maintenance_files: [/etc/drained]}":            "config.maintenance_files",
		"config: {peer_files: [/etc/peers]}":                     "config.peer_files",
		"config: {control: {secret_file: /etc/secret}}":          "existingSecret",
	} {
		if output, err := render(t, chart, values); err == nil || !strings.Contains(output, name) {
			t.Errorf("%s gives error %v:\n%.500s", values, err, output)
		}
	}
}

// Where Git makes no symbolic links, it writes each one's target into a file.
func TestAChartWhoseRulesAreMissingIsRefused(t *testing.T) {
	copied := t.TempDir()
	testkit.Check(t, exec.CommandContext(t.Context(), "cp", "-rL", chart+"/.", copied).Run())
	const alerts = "files/rules/alerts.yml"
	target := testkit.Must(os.Readlink(filepath.Join(chart, alerts)))
	testkit.Check(t, os.WriteFile(filepath.Join(copied, alerts), []byte(target), 0o644))
	if output, err := render(t, copied, "{}"); err == nil || !strings.Contains(output, alerts) {
		t.Errorf("with the link's target as its text, the error is %v:\n%.500s", err, output)
	}
	testkit.Check(t, os.Remove(filepath.Join(copied, alerts)))
	if output, err := render(t, copied, "{}"); err == nil || !strings.Contains(output, alerts) {
		t.Errorf("without the file, the error is %v:\n%.500s", err, output)
	}
}

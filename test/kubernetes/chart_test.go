//go:build long

package kubernetes

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

const (
	chart     = "../../packaging/helm/rdmaprobed"
	namespace = "/api/v1/namespaces/rdma"
	workloads = "/apis/apps/v1/namespaces/rdma"
	withRDMA  = `"feature.node.kubernetes.io/rdma.capable": "true"`
)

// A workload is as much of a DaemonSet or a Deployment as the test needs to run its container.
type workload struct {
	Spec struct {
		Template struct {
			Spec struct {
				ServiceAccountName string
				Containers         []struct {
					Args         []string
					VolumeMounts []struct{ Name, MountPath string }
				}
				Volumes []struct {
					Name      string
					ConfigMap struct{ Name string }
					Secret    struct{ SecretName string }
				}
			}
		}
	}
}

func (c *cluster) mustHelm(args ...string) string {
	c.Helper()
	output, err := c.helm(args...)
	if err != nil {
		c.Fatalf("helm %q: %v\n%s", args, err, output)
	}
	return output
}

func (c *cluster) addNode(name, address, labels string) {
	c.call(http.MethodPost, "/api/v1/nodes", fmt.Sprintf(`{"metadata": {"name": %q, "labels": {%s}},
		"status": {"addresses": [{"type": "InternalIP", "address": %q}]}}`, name, labels, address))
}

// awaitPods waits until the DaemonSet has a pod for exactly these nodes.
func (c *cluster) awaitPods(want ...string) {
	c.Helper()
	testkit.Eventually(c.T, func() error {
		pods := decode[struct{ Items []json.RawMessage }](c, c.call(http.MethodGet, namespace+"/pods", "")).Items
		for _, name := range want {
			if !slices.ContainsFunc(pods, func(p json.RawMessage) bool { return strings.Contains(string(p), `["`+name+`"]`) }) {
				return fmt.Errorf("%s has no pod", name)
			}
		}
		if len(pods) != len(want) {
			return fmt.Errorf("there are %d pods for %q", len(pods), want)
		}
		return nil
	})
}

// runPeersPod runs the Deployment's container as a process, with the rights of its service account.
func (c *cluster) runPeersPod(program string) {
	pod := decode[workload](c, c.call(http.MethodGet, workloads+"/deployments/probe-peers", "")).Spec.Template.Spec
	token := c.call(http.MethodPost, namespace+"/serviceaccounts/"+pod.ServiceAccountName+"/token", "{}")
	c.write("account/token", decode[struct{ Status struct{ Token string } }](c, token).Status.Token)
	c.write("account/namespace", "rdma")
	c.write("account/ca.crt", string(testkit.Must(os.ReadFile(c.path("apiserver.crt")))))
	host, port, _ := net.SplitHostPort(c.address)
	c.Setenv("KUBERNETES_SERVICE_HOST", host)
	c.Setenv("KUBERNETES_SERVICE_PORT", port)
	testkit.Serve(c.T, program, append(pod.Containers[0].Args, "--service-account="+c.path("account"))...)
}

// mountVolumes does what a kubelet does for the DaemonSet's ConfigMaps and Secret, under the cluster's directory.
func (c *cluster) mountVolumes() {
	pod := decode[workload](c, c.call(http.MethodGet, workloads+"/daemonsets/probe", "")).Spec.Template.Spec
	paths := map[string]string{}
	for _, mount := range pod.Containers[0].VolumeMounts {
		paths[mount.Name] = mount.MountPath
	}
	for _, volume := range pod.Volumes {
		if name := volume.ConfigMap.Name; name != "" {
			answer := c.call(http.MethodGet, namespace+"/configmaps/"+name, "")
			for key, text := range decode[struct{ Data map[string]string }](c, answer).Data {
				c.write(paths[volume.Name]+"/"+key, strings.ReplaceAll(text, "/etc/", c.path("etc")+"/"))
			}
		}
		if name := volume.Secret.SecretName; name != "" {
			answer := c.call(http.MethodGet, namespace+"/secrets/"+name, "")
			for key, data := range decode[struct{ Data map[string][]byte }](c, answer).Data {
				c.write(paths[volume.Name]+"/"+key, string(data))
			}
		}
	}
}

func (c *cluster) awaitPeers(web, want string) {
	c.Helper()
	testkit.Eventually(c.T, func() error {
		c.mountVolumes()
		status, err := api.Fetch(c.Context(), web)
		got := status.Node + ":"
		for _, peer := range status.Peers {
			got += fmt.Sprintf(" %s/%s/%t", peer.Name, peer.Group, peer.Maintenance)
		}
		if got != want {
			return fmt.Errorf("the peers are %q, not %q (error %w)", got, want, err)
		}
		return nil
	})
}

func TestTheChartInstallsAndItsPeersFollowTheCluster(t *testing.T) {
	program, err := lab.Build(t.Context(), "./cmd/rdmaprobed")
	testkit.Check(t, err)
	c := startCluster(t)
	network := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256))
	c.addNode("gpu1", network+"1", withRDMA)
	c.addNode("gpu2", network+"2", withRDMA+`, "leaf": "l1"`)
	c.addNode("cpu1", network+"9", "")

	values := "--values=" + c.write("values.yaml", fmt.Sprintf(`
groupLabel: leaf
config: {control: {listen: %s1}, rails: [{name: tcp, transport: tcp}], topology: {lldp: "off"}}
prometheus:
  runbookUrl: https://wiki.example/rdma
  alerts: {RdmaLoss: {for: 7m, labels: {severity: page}}, RdmaCMSetup: false}
`, network))
	c.mustHelm("lint", "--strict", chart)
	if notes := c.mustHelm("install", "probe", chart, "--create-namespace", values); !strings.Contains(notes, "Nothing alerts") {
		t.Errorf("without the Prometheus operator, the notes are:\n%s", notes)
	}
	c.awaitPods("gpu1", "gpu2")

	c.runPeersPod(program)
	testkit.Eventually(t, func() error {
		c.mountVolumes()
		_, err := os.Stat(c.path("etc/rdmaprobed-peers/peers.json"))
		return err
	})
	web := testkit.FreeAddress(t)
	testkit.Serve(t, program, "--config.file="+c.path("etc/rdmaprobed/rdmaprobed.yaml"), "--web.listen-address="+web)
	c.awaitPeers(web, "gpu1: gpu2/l1/false")

	c.addNode("gpu3", network+"3", withRDMA)
	c.call(http.MethodPatch, "/api/v1/nodes/gpu2", `{"metadata": {"labels": {"network.nvidia.com/operator.mofed.wait": "true"}}}`)
	c.awaitPeers(web, "gpu1: gpu2/l1/true gpu3//false")
	c.awaitPods("gpu1", "gpu3")

	kept := func() string {
		return string(c.call(http.MethodGet, namespace+"/secrets/probe-secret", "")) +
			fmt.Sprint(decode[struct{ Data map[string]string }](c, c.call(http.MethodGet, namespace+"/configmaps/probe-peers", "")))
	}
	before := kept()
	c.addOperator()
	c.mustHelm("upgrade", "probe", chart, values)
	if kept() != before {
		t.Error("an upgrade changed the secret or the peers")
	}
	c.checkMonitoring()

	for _, wrong := range []string{"prometheus.alerts.RdmaLos.for=1m", "nodeSelectors.a=b"} {
		if output, err := c.helm("upgrade", "probe", chart, "--set="+wrong); err == nil {
			t.Errorf("%s is accepted:\n%s", wrong, output)
		}
	}
}

func (c *cluster) checkMonitoring() {
	const operator = "/apis/monitoring.coreos.com/v1/namespaces/rdma"
	rules := string(decode[struct{ Spec json.RawMessage }](c, c.call(http.MethodGet, operator+"/prometheusrules/probe", "")).Spec)
	if output, err := exec.CommandContext(c.Context(), "promtool", "check", "rules", c.write("rules.yml", rules)).CombinedOutput(); err != nil {
		c.Errorf("promtool: %v\n%s", err, output)
	}
	installed := rules + string(c.call(http.MethodGet, operator+"/podmonitors/probe", "")) +
		string(c.call(http.MethodGet, namespace+"/configmaps/probe-dashboards", ""))
	for text, wanted := range map[string]bool{
		`"for":"7m"`: true, `{"service":"rdmaprobed","severity":"page"}`: true, "https://wiki.example/rdma#rdmadown": true,
		"rail:rdmaprobe_attempts:rate5m": true, `"/metrics/fleet"`: true, "RDMA fleet": true,
		"RdmaCMSetup": false, "file://": false, "rdmaprobed-prometheus": false,
	} {
		if strings.Contains(installed, text) != wanted {
			c.Errorf("%s is installed: %t", text, !wanted)
		}
	}
}

//go:build long

package kubernetes

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// A cluster is etcd, an API server and the controller of DaemonSets, on loopback. It has no kubelet.
type cluster struct {
	*testing.T
	dir, address, token string
	client              *http.Client
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

// write replaces a file at once, as a kubelet does.
func (c *cluster) write(name, text string) string {
	testkit.Check(c.T, os.MkdirAll(filepath.Dir(c.path(name)), 0o755))
	testkit.Check(c.T, os.WriteFile(c.path("next"), []byte(text), 0o600))
	testkit.Check(c.T, os.Rename(c.path("next"), c.path(name)))
	return c.path(name)
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{T: t, dir: t.TempDir(), address: testkit.FreeAddress(t), token: rand.Text()}
	etcd, etcdPeer := "http://"+testkit.FreeAddress(t), "http://"+testkit.FreeAddress(t)
	testkit.Serve(t, "etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--listen-client-urls="+etcd,
		"--advertise-client-urls="+etcd, "--listen-peer-urls="+etcdPeer)

	key := x509.MarshalPKCS1PrivateKey(testkit.Must(rsa.GenerateKey(rand.Reader, 2048)))
	keyFile := c.write("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key})))
	host, port, _ := net.SplitHostPort(c.address)
	testkit.Serve(t, "kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+c.dir,
		"--bind-address="+host, "--secure-port="+port, "--advertise-address="+host, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=192.0.2.0/24", "--authorization-mode=RBAC",
		"--token-auth-file="+c.write("tokens", c.token+",admin,1,system:masters\n"),
		"--service-account-issuer=test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)
	testkit.EventuallyWithin(t, 5*time.Minute, func() error {
		certificate, err := os.ReadFile(c.path("apiserver.crt")) // the server makes it as it starts
		if err != nil {
			return err
		}
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(certificate)
		c.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
		_, err = c.try(http.MethodGet, "/readyz", "")
		return err
	})

	c.write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
  clusters: [{name: c, cluster: {server: "https://%s", certificate-authority: %q}}],
  users: [{name: u, user: {token: %q}}], contexts: [{name: c, context: {cluster: c, user: u}}]}`,
		c.address, c.path("apiserver.crt"), c.token))
	testkit.Serve(t, "kube-controller-manager", "--kubeconfig="+c.path("kubeconfig"), "--secure-port=0",
		"--leader-elect=false", "--controllers=daemonset,serviceaccount", "--flex-volume-plugin-dir="+c.path("plugins"))
	return c
}

func (c *cluster) try(method, path, body string) ([]byte, error) {
	request := testkit.Must(http.NewRequestWithContext(c.Context(), method, "https://"+c.address+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return answer, err
}

func (c *cluster) call(method, path, body string) []byte {
	c.Helper()
	answer, err := c.try(method, path, body)
	testkit.Check(c.T, err)
	return answer
}

func decode[T any](c *cluster, answer []byte) (object T) {
	c.Helper()
	testkit.Check(c.T, json.Unmarshal(answer, &object))
	return object
}

func (c *cluster) helm(args ...string) (string, error) {
	helm := exec.CommandContext(c.Context(), "helm", append(args, "--kubeconfig="+c.path("kubeconfig"), "--namespace=rdma")...)
	helm.Env = []string{"HOME=" + c.dir}
	output, err := helm.CombinedOutput()
	return string(output), err
}

// addOperator adds the kinds of the Prometheus operator, without their schemas.
func (c *cluster) addOperator() {
	for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
		plural := strings.ToLower(kind) + "s"
		c.call(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{
			"metadata": {"name": "%s.monitoring.coreos.com"},
			"spec": {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"plural": %[1]q, "kind": %q},
				"versions": [{"name": "v1", "served": true, "storage": true,
					"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
			plural, kind))
		testkit.Eventually(c.T, func() error {
			_, err := c.try(http.MethodGet, "/apis/monitoring.coreos.com/v1/"+plural, "")
			return err
		})
	}
}

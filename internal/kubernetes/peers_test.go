package kubernetes

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

var peers = Peers{Selector: "rdma=true", GroupLabel: "leaf", ConfigMap: "peers"}

// serveAPI answers with a list of nodes, or refuses if that is empty. It writes the ConfigMap's keys as files into dir.
func serveAPI(t *testing.T, nodes string) (client *Client, dir string) {
	dir = t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Error(err)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/nodes", func(w http.ResponseWriter, r *http.Request) {
		if nodes == "" || r.Header.Get("Authorization") != "Bearer t" || r.FormValue("labelSelector") != peers.Selector {
			http.Error(w, "nodes is forbidden", http.StatusForbidden)
			return
		}
		fmt.Fprint(w, nodes)
	})
	mux.HandleFunc("PATCH /api/v1/namespaces/ns/configmaps/peers", func(_ http.ResponseWriter, r *http.Request) {
		var patch struct{ Data map[string]string }
		if err := json.Unmarshal(testkit.Must(io.ReadAll(r.Body)), &patch); err != nil {
			t.Error(err)
		}
		for name, text := range patch.Data {
			write(name, text)
		}
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	t.Setenv("KUBERNETES_SERVICE_HOST", host)
	t.Setenv("KUBERNETES_SERVICE_PORT", port)
	write("namespace", "ns")
	write("token", "t")
	write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return testkit.Must(InPod(dir)), dir
}

func TestTheNodesBecomeFilesThatTheDaemonReads(t *testing.T) {
	client, dir := serveAPI(t, `{"items": [
		{"metadata": {"name": "c", "labels": {"network.nvidia.com/operator.mofed.wait": "true"}}},
		{"metadata": {"name": "b"}, "spec": {"unschedulable": true},
		 "status": {"addresses": [{"type": "InternalIP", "address": "2001:db8::2"}]}},
		{"metadata": {"name": "a", "labels": {"leaf": "l1", "network.nvidia.com/operator.mofed.wait": "false"}},
		 "status": {"addresses": [{"type": "Hostname", "address": "x"}, {"type": "InternalIP", "address": "192.0.2.1"}]}}]}`)
	if count, err := peers.Write(t.Context(), client); count != 3 || err != nil {
		t.Fatal(count, err)
	}
	file := filepath.Join(dir, "config.yaml")
	testkit.Check(t, os.WriteFile(file, []byte("{peer_files: peers.json, maintenance_files: maintenance}"), 0o644))
	cfg, err := config.Load(file)
	testkit.Check(t, err)
	want := []config.Peer{
		{Name: "a", Group: "l1", Host: "192.0.2.1", Port: 14792},
		{Name: "b", Host: "2001:db8::2", Port: 14792},
		{Name: "c", Host: "c", Port: 14792},
	}
	if !slices.Equal(cfg.Peers, want) || !slices.Equal(cfg.Maintenance, []string{"b", "c"}) {
		t.Errorf("the peers are %v, with %q in maintenance", cfg.Peers, cfg.Maintenance)
	}
}

func TestARefusedOrBrokenListLeavesThePeersAsTheyWere(t *testing.T) {
	for nodes, want := range map[string]string{"": "403 Forbidden: nodes is forbidden", `{"items": [{`: "end of JSON"} {
		client, dir := serveAPI(t, nodes)
		_, err := peers.Write(t.Context(), client)
		if _, missing := os.Stat(filepath.Join(dir, "peers.json")); missing == nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: the error is %v, and that of the file %v", nodes, err, missing)
		}
	}
}

// Package kubernetes writes a cluster's nodes into a ConfigMap, as the peer file and the
// maintenance file of the daemons. It runs in one pod, so the daemons need no access to the API.
package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

const (
	// driverWaitLabel is true while NVIDIA's network operator replaces a node's driver.
	driverWaitLabel = "network.nvidia.com/operator.mofed.wait"
	// peerGroupLabel is the default of mesh.group_label.
	peerGroupLabel = "rack"
)

// Peers says which nodes are peers, and where they are written.
type Peers struct {
	Selector   string // of nodes, by their labels
	GroupLabel string // the label of a node that names its group, if any
	ConfigMap  string // in the client's own namespace
}

type node struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec   struct{ Unschedulable bool }
	Status struct {
		Addresses []struct{ Type, Address string }
	}
}

// address is the node's name if it has no internal address.
func (n node) address() string {
	for _, a := range n.Status.Addresses {
		if a.Type == "InternalIP" {
			return a.Address
		}
	}
	return n.Metadata.Name
}

// Write brings the ConfigMap up to date, and returns how many peers it has. An error leaves it as it was.
func (p Peers) Write(ctx context.Context, client *Client) (int, error) {
	var list struct{ Items []node }
	// With a resource version of 0, the server answers from its cache.
	query := url.Values{"labelSelector": {p.Selector}, "resourceVersion": {"0"}}
	answer, err := client.call(ctx, http.MethodGet, "/api/v1/nodes?"+query.Encode(), nil)
	if err != nil {
		return 0, err
	}
	if err := json.Unmarshal(answer, &list); err != nil {
		return 0, err
	}
	files, err := p.files(list.Items)
	if err != nil {
		return 0, err
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": files})
	if err != nil {
		return 0, err
	}
	path := "/api/v1/namespaces/" + url.PathEscape(client.namespace) + "/configmaps/" + url.PathEscape(p.ConfigMap)
	_, err = client.call(ctx, http.MethodPatch, path, patch)
	return len(list.Items), err
}

// files are in the order of the names, so that they change only when the nodes do.
func (p Peers) files(nodes []node) (map[string]string, error) {
	type entry struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	slices.SortFunc(nodes, func(a, b node) int { return cmp.Compare(a.Metadata.Name, b.Metadata.Name) })
	entries := []entry{}
	var maintenance strings.Builder
	for _, n := range nodes {
		labels := map[string]string{config.NodeLabel: n.Metadata.Name}
		if group := n.Metadata.Labels[p.GroupLabel]; group != "" {
			labels[peerGroupLabel] = group
		}
		entries = append(entries, entry{[]string{n.address()}, labels})
		if n.Spec.Unschedulable || n.Metadata.Labels[driverWaitLabel] == "true" {
			maintenance.WriteString(n.Metadata.Name + "\n")
		}
	}
	peers, err := json.Marshal(entries)
	return map[string]string{"peers.json": string(peers), "maintenance": maintenance.String()}, err
}

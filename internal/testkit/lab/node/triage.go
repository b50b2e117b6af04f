package node

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Matrix has the daemon gather from the fleet.
func (n *Node) Matrix(ctx context.Context, query api.Query) (*api.Snapshot, error) {
	return api.FetchMatrix(ctx, n.URL(), query)
}

// Diagnose asks the daemon what is broken.
func (n *Node) Diagnose(ctx context.Context, query api.Query) (triage.Diagnosis, error) {
	return api.FetchFleet[triage.Diagnosis](ctx, n.URL(), api.DiagnosisPath, query)
}

// Pair asks the daemon for the links from one node to another.
func (n *Node) Pair(ctx context.Context, src, dst string) (pair api.Pair, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		fmt.Sprintf("%s/api/v1/pair?src=%s&dst=%s", n.URL(), src, dst), nil)
	if err != nil {
		return pair, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return pair, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&pair)
	return pair, err
}

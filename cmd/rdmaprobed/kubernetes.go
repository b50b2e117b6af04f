package main

import (
	"context"
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/kubernetes"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const nodeListInterval = 15 * time.Second

// kubernetesPeersCommand ends at its first error, so that the pod shows it, and Kubernetes tries again.
func kubernetesPeersCommand(app *kingpin.Application) command {
	cmd := app.Command("kubernetes-peers", "Keep the cluster's nodes in a ConfigMap, as a peer file and a "+
		"maintenance file. The Helm chart runs this in one pod.")
	var peers kubernetes.Peers
	cmd.Flag("configmap", "The ConfigMap, in the pod's namespace.").Required().StringVar(&peers.ConfigMap)
	cmd.Flag("selector", "The labels of the nodes that run the daemon, as key=value,key=value.").StringVar(&peers.Selector)
	cmd.Flag("group-label", "The label of a node that names its group.").StringVar(&peers.GroupLabel)
	account := cmd.Flag("service-account", "The directory of the service account's token.").
		Default("/var/run/secrets/kubernetes.io/serviceaccount").String()
	return func(ctx context.Context) (api.Verdict, error) {
		client, err := kubernetes.InPod(*account)
		if err != nil {
			return api.Unknown, err
		}
		for before := -1; ctx.Err() == nil; {
			count, err := peers.Write(ctx, client)
			if err != nil && ctx.Err() == nil {
				return api.Unhealthy, err
			}
			if err == nil && count != before {
				fmt.Printf("%s lists %s\n", peers.ConfigMap, format.Plural(count, "node"))
				before = count
			}
			select {
			case <-ctx.Done():
			case <-time.After(nodeListInterval):
			}
		}
		return api.Healthy, nil
	}
}

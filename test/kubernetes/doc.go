// Package kubernetes holds only tests. They render the Helm chart and install it on a real API server,
// and need the tag long.
package kubernetes

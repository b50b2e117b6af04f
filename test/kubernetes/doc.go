// Package kubernetes holds only tests. They install the Helm chart on a real API server, and need the tag long.
package kubernetes

// Package kubernetes holds only tests of packaging/kubernetes. It is a module of
// its own so that the daemon does not depend on Kubernetes' types.
package kubernetes

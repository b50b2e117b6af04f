// Package monitoring tests the shipped Prometheus, Alertmanager and Grafana files
// against real daemons in the lab. It has only tests.
package monitoring

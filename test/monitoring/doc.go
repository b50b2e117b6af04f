// Package monitoring holds only tests. They run the files in configs/ on real Prometheus and
// Alertmanager, at the shipped intervals, and so need the tags lab and long.
package monitoring

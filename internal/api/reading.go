package api

import "github.com/rdmaprobed/rdmaprobed/probe"

// Reading is one run of a probe in a survey. One without a Rail says why nothing ran between two nodes.
type Reading struct {
	// Node is the one that ran it. Its own reply leaves that out.
	Node string `json:"node,omitempty"`
	Subject
	// Level is in seconds, or in bytes a second. It is 0 if there is a Reason, or if host delay withheld it.
	Level  float64      `json:"level,omitempty"`
	Reason probe.Reason `json:"reason,omitempty"`
	Detail string       `json:"detail,omitempty"`
}

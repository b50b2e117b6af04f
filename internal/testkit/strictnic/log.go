package strictnic

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// Log is what the library saw, in order.
type Log struct {
	Violations    []Violation
	Registrations []Registration
	Connections   []Connection
	Pins          []Pin
}

// Violation is one breach of a rule.
type Violation struct {
	Rule   string `json:"rule"`
	Detail string `json:"detail"`
}

// Registration is one memory region.
type Registration struct {
	Bytes  int          `json:"bytes"`
	Access verbs.Access `json:"access"`
}

// Connection is a queue pair as it reached RTS.
type Connection struct {
	MTU      int `json:"mtu"`
	ReadsIn  int `json:"reads_in"`
	ReadsOut int `json:"reads_out"`
}

// Pin is the choice of a bond's member for a queue pair.
type Pin struct {
	FlowLabel uint32 `json:"flow_label"`
	Member    int    `json:"member"`
}

// ParseLog reads the text of a log, which has one JSON object a line.
func ParseLog(text string) (Log, error) {
	var log Log
	for line := range strings.Lines(text) {
		var entry struct {
			Violation    *Violation
			Registration *Registration
			Connection   *Connection
			Pin          *Pin
		}
		switch err := json.Unmarshal([]byte(line), &entry); {
		case err != nil:
			return log, fmt.Errorf("the strict NIC logged %q: %w", line, err)
		case entry.Violation != nil:
			log.Violations = append(log.Violations, *entry.Violation)
		case entry.Registration != nil:
			log.Registrations = append(log.Registrations, *entry.Registration)
		case entry.Connection != nil:
			log.Connections = append(log.Connections, *entry.Connection)
		case entry.Pin != nil:
			log.Pins = append(log.Pins, *entry.Pin)
		default:
			return log, fmt.Errorf("the strict NIC logged %q, which is no known entry", line)
		}
	}
	return log, nil
}

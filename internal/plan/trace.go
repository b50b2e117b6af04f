package plan

import "time"

const (
	// TraceReplies is the most answers a second that a fleet's traces ask of one switch.
	TraceReplies = 50
	// SuspectTraceReplies is the most while every node suspects a fault.
	SuspectTraceReplies = 200
)

// FewTracers is up to how many nodes each traces once a second, which is as often as Linux answers one host.
const FewTracers = 25

// TracePause is how long each node of a fleet leaves between two of its traces, if a switch is to
// give at most so many replies a second. It holds for any cabling: a switch answers once in each direction.
func TracePause(nodes int, replies float64) time.Duration {
	return time.Duration(2 * float64(max(nodes, FewTracers)) / replies * float64(time.Second))
}

package api

// Refusal is why this node turned away a caller, or one of its requests.
type Refusal string

// The set is fixed, so that it can be a metric label.
const (
	RefusedUnlisted   Refusal = "not_listed"  // the caller is not a configured peer
	RefusedSecret     Refusal = "secret"      // its secret is wrong or missing, or ours is
	RefusedMalformed  Refusal = "malformed"   // it sent something other than the protocol, or too much at once
	RefusedHandshake  Refusal = "handshake"   // it took too long to say hello, or was the oldest of too many
	RefusedVersion    Refusal = "version"     // it shares no protocol version with us
	RefusedCallers    Refusal = "callers"     // its node has too many connections
	RefusedRequests   Refusal = "requests"    // it has too many requests outstanding
	RefusedQueuePairs Refusal = "queue_pairs" // a limit on queue pairs
	RefusedMemory     Refusal = "memory"      // a limit on memory
)

// Refusals returns a count of zero for every Refusal.
func Refusals() map[Refusal]uint64 {
	return map[Refusal]uint64{
		RefusedUnlisted: 0, RefusedSecret: 0, RefusedMalformed: 0, RefusedHandshake: 0, RefusedVersion: 0,
		RefusedCallers: 0, RefusedRequests: 0, RefusedQueuePairs: 0, RefusedMemory: 0,
	}
}

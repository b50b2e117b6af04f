// Package probe measures an RDMA network between two processes: latency,
// bandwidth, and the time to set up a connection.
//
// Each process opens a [Port] of its [Host]. The initiator then calls
// [Port.Connect] with a [Spec], which says what to measure. Connect makes an
// [Offer], which the caller carries to the other process by any means, such as
// JSON over TCP. There [Port.Accept] makes a [Responder], whose address is
// carried back. The resulting [Link] keeps its queue pairs until it is closed,
// and each of its runs gives a [Result]:
//
//   - [Link.Run] times the samples of a latency probe. [Port.Start] does so for
//     many links at once.
//   - [Link.Transfer] times one transfer of a bandwidth probe.
//   - [Port.TimeSetups] times new connections, and so needs no Link.
//
// A run that fails has a [Reason] from a fixed set, and so has every error of a
// link; see [ReasonOf]. After a failed or interrupted run, close the link and
// connect again.
//
// The timed loops are C, so that neither cgo calls nor the garbage collector
// is in a measurement. One goroutine for each port runs them. It spins briefly while
// a completion is expected, and else sleeps. A sample that this host and not the
// network made slow is withheld, and reported in [Result.HostDelays].
//
// Host, Port, Link and Responder are safe for concurrent use, and every Close is
// safe twice.
package probe

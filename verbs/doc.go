// Package verbs is a thin binding of libibverbs for reliable connections on
// InfiniBand, RoCE and iWARP. Building it needs cgo and libibverbs' headers.
//
// # Making a connection
//
// [Open] one of the [Devices]. From the [Device], make a [CompletionQueue] and a
// protection [Domain]; from the domain, make [Memory] and a [QueuePair]. Then
// take the queue pair through its three states:
//
//  1. [QueuePair.Init] ties it to a port. Receives can be posted from now on.
//  2. [QueuePair.ReadyToReceive] points it at the peer's queue pair, along a [Path].
//  3. [QueuePair.ReadyToSend] sets its timeout and retries.
//
// The two ends tell each other what a Path needs by any means, such as a TCP
// connection. Package cm can find the path instead, and iWARP requires that.
//
// # Moving data
//
// [QueuePair.Post] starts a send, a receive, an RDMA write or an RDMA read. Each
// yields one [Completion], which [CompletionQueue.Poll] collects. To sleep
// instead of spinning, call [CompletionQueue.Arm], poll once more, and then call
// [CompletionQueue.Wait]. A loop that cannot afford a cgo call for each operation
// can be written in C, on the objects that the Handle methods return.
//
// # Errors and closing
//
// An error from the library names the call and wraps its [syscall.Errno].
//
// Close objects in the reverse order of their making. A Close that comes too early
// fails with EBUSY and leaves the object open. A second Close does nothing, and
// any other call on a closed object fails with [os.ErrClosed]. Methods may be
// called from several goroutines at once, except where they say otherwise.
package verbs

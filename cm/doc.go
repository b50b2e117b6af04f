// Package cm is a thin binding of librdmacm, the RDMA connection manager. It
// connects two queue pairs of package verbs by IP address and port. Building it
// needs cgo and librdmacm's headers.
//
// An [ID] is like a socket. Most of its methods only start a step, whose end is an
// [Event] from [Channel.Next]. The caller makes the queue pairs and moves them
// through their states, and so chooses their MTU, timeout and retries.
//
// # Connecting
//
//  1. [ID.ResolveAddress], and wait for [AddressResolved].
//  2. [ID.ResolveRoute], and wait for [RouteResolved].
//  3. Make a queue pair on [ID.Device], call its Init with [ID.Port], and post receives.
//  4. [ID.Connect], and wait for [ConnectResponse].
//  5. Call the queue pair's ReadyToReceive with [ID.Path], and its ReadyToSend with [ID.SendPSN].
//  6. [ID.Establish].
//
// # Accepting
//
//  1. [ID.Bind] and [ID.Listen], and wait for a [ConnectRequest], which brings a new ID.
//  2. Take steps 3 and 5 above with the new ID.
//  3. [ID.Accept], and wait for [Established]. Or [ID.Reject].
//
// On iWARP the driver readies the queue pairs: leave out steps 5 and 6, and wait
// for Established after Connect. There the end that connected must send first.
//
// # Errors and closing
//
// An error from the library names the call and wraps its [syscall.Errno].
//
// Close a queue pair, then its ID, and then the channel. Closing a channel too early
// fails with EBUSY and leaves it open. A second Close does nothing, and any other
// call on a closed object fails with [os.ErrClosed].
//
// Do not change the process's user after [NewChannel]: the kernel then refuses
// the channel's calls with EACCES.
package cm

// Package fabric is a transport over libfabric, which it loads when a rail asks
// for it. It uses the provider's connected endpoints, one for each lane of a link,
// or else one reliable datagram endpoint for the whole rail.
//
// It needs the build tag fabric.
package fabric

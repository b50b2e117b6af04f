// Package psm2 is a transport over Omni-Path's PSM2 library, which it loads when
// a rail asks for it. A rail is one endpoint, and tags tell its links apart.
//
// It needs the build tag psm2.
package psm2

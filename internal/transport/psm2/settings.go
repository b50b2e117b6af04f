// Package psm2 is a transport over Omni-Path's PSM2 library, which it loads when
// a rail asks for it. A rail is one endpoint, whose links are told by their tags.
//
// It needs the build tag psm2.
package psm2

// Settings say which adapter a rail uses.
type Settings struct {
	Device string // as in hfi1_0; empty for the first whose port is active
	Port   int    // 0 for the first
}

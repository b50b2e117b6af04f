//go:build psm2

package psm2

/*
#cgo CFLAGS: -I${SRCDIR}/..
#include "datapath.h"
*/
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport/dynlib"
)

var library = dynlib.Library{Name: "libpsm2.so.2", Functions: []dynlib.Function{
	{Name: "psm2_init", Address: unsafe.Pointer(&C.psm.init)},
	{Name: "psm2_error_register_handler", Address: unsafe.Pointer(&C.psm.error_register_handler)},
	{Name: "psm2_error_get_string", Address: unsafe.Pointer(&C.psm.error_get_string)},
	{Name: "psm2_ep_open_opts_get_defaults", Address: unsafe.Pointer(&C.psm.ep_open_opts_get_defaults)},
	{Name: "psm2_ep_open", Address: unsafe.Pointer(&C.psm.ep_open)},
	{Name: "psm2_ep_close", Address: unsafe.Pointer(&C.psm.ep_close)},
	{Name: "psm2_ep_connect", Address: unsafe.Pointer(&C.psm.ep_connect)},
	{Name: "psm2_ep_disconnect2", Address: unsafe.Pointer(&C.psm.ep_disconnect2)},
	{Name: "psm2_mq_init", Address: unsafe.Pointer(&C.psm.mq_init)},
	{Name: "psm2_mq_isend", Address: unsafe.Pointer(&C.psm.mq_isend)},
	{Name: "psm2_mq_irecv", Address: unsafe.Pointer(&C.psm.mq_irecv)},
	{Name: "psm2_mq_cancel", Address: unsafe.Pointer(&C.psm.mq_cancel)},
	{Name: "psm2_mq_ipeek", Address: unsafe.Pointer(&C.psm.mq_ipeek)},
	{Name: "psm2_mq_test", Address: unsafe.Pointer(&C.psm.mq_test)},
	{Name: "psm2_mq_get_stats", Address: unsafe.Pointer(&C.psm.mq_get_stats)},
}}

func load() error {
	if err := library.Load(); err != nil {
		return fmt.Errorf("cannot load libpsm2 (%w); install libpsm2-2, which is libpsm2 on RHEL", err)
	}
	return nil
}

// start is not tried again: after a failure the library would claim to have started.
var start = sync.OnceValue(func() error {
	if err := check("psm2_init", C.psm_start()); err != nil {
		return fmt.Errorf("%w; check the adapter with `opainfo`, and restart", err)
	}
	return nil
})

func check(call string, result C.psm2_error_t) error {
	if result == C.PSM2_OK {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.psm_describe(result)))
}

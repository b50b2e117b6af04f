//go:build fabric

package fabric

/*
#cgo CFLAGS: -I${SRCDIR}/..
#cgo LDFLAGS: -libverbs
#include "ofi.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/dynlib"
)

// Without a version, dlsym would give the newest symbol, whose structures may be larger than ours.
var library = dynlib.Library{Name: "libfabric.so.1", Functions: []dynlib.Function{
	{Name: "fi_getinfo@FABRIC_1.3", Address: unsafe.Pointer(&C.ofi.getinfo)},
	{Name: "fi_dupinfo@FABRIC_1.3", Address: unsafe.Pointer(&C.ofi.dupinfo)},
	{Name: "fi_freeinfo@FABRIC_1.3", Address: unsafe.Pointer(&C.ofi.freeinfo)},
	{Name: "fi_fabric@FABRIC_1.1", Address: unsafe.Pointer(&C.ofi.fabric)},
	{Name: "fi_strerror@FABRIC_1.0", Address: unsafe.Pointer(&C.ofi.strerror)},
	{Name: "fi_version@FABRIC_1.0", Address: unsafe.Pointer(&C.ofi.version)},
}}

func load() error {
	if err := library.Load(); err != nil {
		return fmt.Errorf("cannot load libfabric (%w); "+
			"install libfabric1, which is libfabric on RHEL, or add its directory to LD_LIBRARY_PATH", err)
	}
	return nil
}

// check turns the result of a call into an error.
func check(call string, result C.int) error {
	if result >= 0 {
		return nil
	}
	text := call + ": " + C.GoString(C.ofi_strerror(-result))
	switch -result {
	case C.FI_ENOMEM, C.FI_EMFILE, C.FI_ENOSPC:
		return transport.ErrNoResources.Because("%s", text)
	case C.FI_ECONNREFUSED, C.FI_ECONNRESET:
		return transport.ErrRejected.Because("%s", text)
	case C.FI_EHOSTUNREACH, C.FI_ENETUNREACH, C.FI_EHOSTDOWN:
		return transport.ErrUnreachable.Because("%s", text)
	case C.FI_ETIMEDOUT:
		return fmt.Errorf("%s: %w", call, os.ErrDeadlineExceeded)
	default:
		return errors.New(text)
	}
}

// closer returns what undoes the opening of an object.
func closer(object *C.struct_fid) func() error {
	return func() error { return check("fi_close", C.fi_close(object)) }
}

// descriptorOf returns what turns readable after fi_trywait on a queue.
func descriptorOf(queue *C.struct_fid) (int, error) {
	var descriptor C.int
	err := check("fi_control", C.fi_control(queue, C.FI_GETWAIT, unsafe.Pointer(&descriptor)))
	return int(descriptor), err
}

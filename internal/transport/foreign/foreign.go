// Package foreign loads libraries that were written to have a process to
// themselves, and takes back what they seize. None is ever unloaded.
package foreign

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include "foreign.h"
*/
import "C"

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The environment is set before any thread of a C library can be reading it.
func init() {
	_ = os.Unsetenv("HFI_BACKTRACE") // with any value, PSM2 takes six signals
	_ = os.Setenv("IPATH_NO_BACKTRACE", "1")
	for name, value := range map[string]string{
		"HFI_NO_CPUAFFINITY": "1",
		// A rail's new endpoint is opened before its old one is closed.
		"PSM2_MULTI_EP": "1",
		// PSM2 aborts if it cannot read from a peer on the same host, as after that was killed.
		"PSM2_KASSIST_MODE": "none",
		// A cached registration would keep its key alive after its link, and the cache hooks mmap.
		"FI_MR_CACHE_MAX_COUNT": "0",
		"FI_MR_CACHE_MONITOR":   "disabled",
	} {
		if _, set := os.LookupEnv(name); !set {
			_ = os.Setenv(name, value) // fails only for a bad name
		}
	}
}

var guarding sync.Mutex

// Guard calls f, and then puts back the process's signal handlers and the CPU
// affinity of the thread that it ran on.
func Guard(f func()) {
	guarding.Lock()
	defer guarding.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var handlers C.struct_foreign_handlers
	C.foreign_save_handlers(&handlers)
	defer C.foreign_restore_handlers(&handlers)
	var cpus unix.CPUSet
	if unix.SchedGetaffinity(0, &cpus) == nil {
		defer func() { _ = unix.SchedSetaffinity(0, &cpus) }() // where that is denied, so was the library
	}
	f()
}

// Function is where to store the address of a symbol, named NAME or NAME@VERSION.
type Function struct {
	Name    string
	Address unsafe.Pointer
}

// Library is a shared library and the functions that are wanted of it.
type Library struct {
	Name      string
	Functions []Function

	loaded bool
}

// Load opens the library if that has not been done. It may be tried again after an error.
func (l *Library) Load() (err error) {
	Guard(func() {
		if !l.loaded {
			err = l.load()
			l.loaded = err == nil
		}
	})
	return err
}

func (l *Library) load() error {
	name := C.CString(l.Name)
	defer C.free(unsafe.Pointer(name))
	library := C.foreign_open(name)
	if library == nil {
		return lastError()
	}
	for _, function := range l.Functions {
		address := symbol(library, function.Name)
		if address == nil {
			return lastError()
		}
		*(*unsafe.Pointer)(function.Address) = address
	}
	return nil
}

func symbol(library unsafe.Pointer, versioned string) unsafe.Pointer {
	bare, suffix, _ := strings.Cut(versioned, "@")
	name, version := C.CString(bare), C.CString(suffix)
	defer C.free(unsafe.Pointer(name))
	defer C.free(unsafe.Pointer(version))
	return C.foreign_symbol(library, name, version)
}

func lastError() error { return errors.New(C.GoString(C.dlerror())) }

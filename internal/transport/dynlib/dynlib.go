// Package dynlib loads shared libraries at run time. libfabric and PSM2 replace
// signal handlers and pin threads, so it undoes that. No library is ever unloaded.
package dynlib

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var guarding sync.Mutex

// Guard calls f, and then puts back the process's signal handlers and the CPU
// affinity of the thread that it ran on.
func Guard(f func()) {
	guarding.Lock()
	defer guarding.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	for _, signal := range []C.int{C.SIGINT, C.SIGTERM, C.SIGSEGV, C.SIGBUS, C.SIGILL, C.SIGABRT} {
		var handler C.struct_sigaction
		C.sigaction(signal, nil, &handler)
		defer C.sigaction(signal, &handler, nil)
	}
	var cpus unix.CPUSet
	if unix.SchedGetaffinity(0, &cpus) == nil {
		defer func() { _ = unix.SchedSetaffinity(0, &cpus) }() // if this is denied, the library was too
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
	library := C.dlopen(name, C.RTLD_NOW|C.RTLD_LOCAL|C.RTLD_NODELETE)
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
	name := C.CString(bare)
	defer C.free(unsafe.Pointer(name))
	if suffix == "" {
		return C.dlsym(library, name)
	}
	version := C.CString(suffix)
	defer C.free(unsafe.Pointer(version))
	return C.dlvsym(library, name, version)
}

func lastError() error { return errors.New(C.GoString(C.dlerror())) }

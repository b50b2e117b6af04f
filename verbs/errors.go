package verbs

import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// libibverbs reports an error as a NULL result, as -1, or as the errno itself.
// The functions here give all three the same form.

// failed describes a call that returned NULL or -1, given the errno it left.
func failed(call string, errno error) error {
	if errno == nil {
		errno = syscall.EIO
	}
	return fmt.Errorf("%s: %w", call, errno)
}

// check describes the result of a call that returns its errno.
func check(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	return failed(call, errnoOf(result))
}

// errnoOf allows for the providers that negate their errno.
func errnoOf(result C.int) syscall.Errno { return syscall.Errno(max(result, -result)) }

// findHiddenDevice reports a device that the kernel has and this process has no
// file for. The library leaves such a device out of its list.
func findHiddenDevice() error {
	known, _ := filepath.Glob("/sys/class/infiniband_verbs/uverbs*")
	for _, entry := range known {
		_, err := os.Stat(filepath.Join("/dev/infiniband", filepath.Base(entry)))
		if errors.Is(err, syscall.ENOENT) {
			return fmt.Errorf("the kernel has one, but it is hidden from this process: %w; "+
				"under systemd set PrivateDevices=no, and give a container /dev/infiniband", err)
		}
	}
	return nil
}

// explainOpen tries the device's file itself, since libibverbs goes on to other
// paths and reports only their ENOENT. It names the cause of EPERM: a file's
// mode would give EACCES.
func explainOpen(err error, file string) error {
	opened, cause := os.OpenFile("/dev/infiniband/"+file, os.O_RDWR, 0)
	if cause != nil {
		err = cause
	} else {
		_ = opened.Close() // nothing was written
	}
	if !errors.Is(err, syscall.EPERM) {
		return err
	}
	return fmt.Errorf("%w; a device cgroup forbids it: under systemd set DeviceAllow=char-infiniband_verbs rw, "+
		"and in Kubernetes request the device from a plugin", err)
}

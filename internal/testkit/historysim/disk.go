package historysim

import (
	"io"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/store"
)

// Disk is a directory that can be made to fail or hang. It counts what is written.
type Disk struct {
	store.Disk

	mu            sync.Mutex
	failure       error
	readFailure   error
	hanging       chan struct{}
	writes, syncs int
}

// Fail makes every change of the directory fail, until it is called with nil. A write still gets half way.
func (d *Disk) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
}

// FailReads makes List and Open fail, until it is called with nil.
func (d *Disk) FailReads(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.readFailure = err
}

func (d *Disk) waitToRead() (failure error) {
	_ = d.wait() // that failure is of changes
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.readFailure
}

// Hang makes every operation wait until resume is called.
func (d *Disk) Hang() (resume func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	hanging := make(chan struct{})
	d.hanging = hanging
	return func() { close(hanging) }
}

// Counts returns the number of writes so far, and how many of them were synced.
func (d *Disk) Counts() (writes, syncs int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.writes, d.syncs
}

func (d *Disk) wait() (failure error) {
	d.mu.Lock()
	hanging, failure := d.hanging, d.failure
	d.mu.Unlock()
	if hanging != nil {
		<-hanging
	}
	return failure
}

// List implements [store.Disk].
func (d *Disk) List() (sizes map[string]int64, inMemory bool, err error) {
	if failure := d.waitToRead(); failure != nil {
		return nil, false, failure
	}
	sizes, _, err = d.Disk.List()
	return sizes, false, err // a test's directory may be on tmpfs
}

// Open implements [store.Disk].
func (d *Disk) Open(name string) (io.ReadCloser, error) {
	if failure := d.waitToRead(); failure != nil {
		return nil, failure
	}
	return d.Disk.Open(name)
}

// Write implements [store.Disk]. It only counts a sync, which keeps tests quick.
func (d *Disk) Write(name string, at int64, data []byte, sync bool) error {
	if failure := d.wait(); failure != nil {
		_ = d.Disk.Write(name, at, data[:len(data)/2], false) // the failure is the error to report
		return failure
	}
	d.mu.Lock()
	d.writes++
	if sync || at == 0 {
		d.syncs++
	}
	d.mu.Unlock()
	return d.Disk.Write(name, at, data, false)
}

// Remove implements [store.Disk].
func (d *Disk) Remove(name string) error {
	if failure := d.wait(); failure != nil {
		return failure
	}
	return d.Disk.Remove(name)
}

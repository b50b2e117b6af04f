package store

import (
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Disk is the directory of one node's history. Any call may hang.
type Disk interface {
	Path() string
	// List returns the size of each file, and whether the directory is held in memory.
	List() (sizes map[string]int64, inMemory bool, err error)
	Open(name string) (io.ReadCloser, error)
	// Write puts data at an offset. At offset 0 it creates the file, and syncs it.
	Write(name string, at int64, data []byte, sync bool) error
	Rename(from, to string) error
	Remove(name string) error
}

// Directory returns a node's own directory within one that nodes may share.
func Directory(shared, node string) Disk {
	return directory(filepath.Join(shared, url.PathEscape(node)))
}

type directory string

func (d directory) Path() string { return string(d) }

func (d directory) join(name string) string { return filepath.Join(string(d), name) }

func (d directory) List() (sizes map[string]int64, inMemory bool, err error) {
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return nil, false, err
	}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, false, err
	}
	sizes = make(map[string]int64, len(entries))
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil {
			sizes[entry.Name()] = info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, false, err
		}
	}
	var system unix.Statfs_t
	err = unix.Statfs(string(d), &system)
	return sizes, system.Type == unix.TMPFS_MAGIC || system.Type == unix.RAMFS_MAGIC, err
}

func (d directory) Open(name string) (io.ReadCloser, error) { return os.Open(d.join(name)) }

func (d directory) Write(name string, at int64, data []byte, sync bool) error {
	if at > 0 {
		return writeAt(d.join(name), 0, at, data, sync)
	}
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return err
	}
	if err := writeAt(d.join(name), os.O_CREATE, 0, data, true); err != nil {
		return err
	}
	parent, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func writeAt(path string, flags int, at int64, data []byte, sync bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o640)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, at)
	if err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (d directory) Rename(from, to string) error { return os.Rename(d.join(from), d.join(to)) }

func (d directory) Remove(name string) error { return os.Remove(d.join(name)) }

// Package filewatch reads files that other programs rewrite, and tells when
// they have changed and then settled.
package filewatch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 16 << 20

var (
	// ErrTooLarge is a file of more than [MaxBytes].
	ErrTooLarge = fmt.Errorf("is larger than %d MiB", MaxBytes>>20)
	// ErrNotRegular is a directory, a pipe or a device.
	ErrNotRegular = errors.New("is not a regular file")
)

// Value is what a file means. Files that differ only in comments or layout have equal values.
type Value[T any] interface{ Equal(T) bool }

// File is what one reading of a file found.
type File[T Value[T]] struct {
	Value T

	path    string
	parse   func(data []byte, err error) T
	content content
	stamp   stamp
}

// content is equal for readings with the same bytes, or the same error.
type content struct {
	digest  [sha256.Size]byte
	failure string
}

// stamp is a file's metadata. It changes whenever the content may have, and is cheaper to get.
type stamp struct {
	device, inode     uint64
	size              int64
	modified, changed syscall.Timespec
}

// Read reads the file at path. parse makes a value of its bytes, or of why there are none.
func Read[T Value[T]](path string, parse func(data []byte, err error) T) File[T] {
	return File[T]{path: path, parse: parse}.reread()
}

// reread parses the file only if its bytes have changed.
func (f File[T]) reread() File[T] {
	data, at, err := read(f.path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	found := content{digest: sha256.Sum256(data)}
	if err != nil {
		found = content{failure: err.Error()}
	}
	if found != f.content {
		f.Value = f.parse(data, err)
	}
	f.content, f.stamp = found, at
	return f
}

func read(path string) ([]byte, stamp, error) {
	file, at, err := open(path)
	if err != nil {
		return nil, stamp{}, err
	}
	defer file.Close()
	if at.size > MaxBytes {
		return nil, at, ErrTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if len(data) > MaxBytes {
		return nil, at, ErrTooLarge
	}
	return data, at, err
}

// stampOf opens the file, since only that makes NFS ask its server: stat may be answered
// from a cache for a minute. The stamp is zero for a file that cannot be opened.
func stampOf(path string) stamp {
	file, at, err := open(path)
	if err == nil {
		_ = file.Close()
	}
	return at
}

func open(path string) (*os.File, stamp, error) {
	// Without O_NONBLOCK, opening a pipe waits for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, stamp{}, err
	}
	var stat syscall.Stat_t
	err = syscall.Fstat(int(file.Fd()), &stat)
	if err == nil && stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
		err = ErrNotRegular
	}
	if err != nil {
		_ = file.Close()
		return nil, stamp{}, err
	}
	return file, stamp{stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim}, nil
}

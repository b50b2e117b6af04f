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
	"time"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 16 << 20

var (
	// ErrTooLarge is a file of more than [MaxBytes].
	ErrTooLarge = fmt.Errorf("is larger than %d MiB", MaxBytes>>20)
	// ErrNotRegular is a directory, a pipe or a device.
	ErrNotRegular = errors.New("is not a regular file")
	// ErrUnsettled is a file that changed while [Reread] waited for it to settle.
	ErrUnsettled = errors.New("is still being written")
)

// Version identifies what one reading of a file found.
type Version struct {
	Path    string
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

// Read returns the bytes of the file at path, and their version even after an error.
func Read(path string) ([]byte, Version, error) {
	data, at, err := read(path)
	version := Version{Path: path, stamp: at}
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		version.content.failure = err.Error()
		return nil, version, err
	}
	version.content.digest = sha256.Sum256(data)
	return data, version, nil
}

// Reread is [Read] for a file that has been read before. If it has changed
// within the last two seconds, Reread waits until they have passed, and fails if
// it changes again.
func Reread(last Version) ([]byte, Version, error) {
	data, version, err := Read(last.Path)
	// A file server's clock may be ahead of ours.
	age := time.Since(time.Unix(version.stamp.modified.Unix())).Abs()
	if err != nil || version.content == last.content || age >= settleTime {
		return data, version, err
	}
	time.Sleep(settleTime - age)
	if _, again, _ := Read(last.Path); again.content != version.content {
		return nil, version, ErrUnsettled
	}
	return data, version, nil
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

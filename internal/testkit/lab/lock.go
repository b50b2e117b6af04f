package lab

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"
)

// tryLock takes an exclusive lock on a directory. The lock lasts until the
// returned file is closed or this process ends, however it ends.
func tryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}

// awaitLock makes dir if need be and waits, at most timeout, for its lock.
func awaitLock(ctx context.Context, dir string, timeout time.Duration) (lock *os.File, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	err = Await(ctx, timeout, func() (err error) {
		lock, err = tryLock(dir)
		return err
	})
	return lock, err
}

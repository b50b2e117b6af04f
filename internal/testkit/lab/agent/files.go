package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

func writeFile(path string, data []byte) error {
	return replaceFile(path, 0o644, bytes.NewReader(data))
}

func copyFile(path, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return replaceFile(path, info.Mode().Perm(), file)
}

// replaceFile renames into place, so that a reader never sees half a file and
// a running program can be replaced.
func replaceFile(path string, mode os.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".partial")
	if err != nil {
		return err
	}
	// Each read from the host is a round trip, so reads are large. The wrappers
	// keep io.CopyBuffer from choosing a buffer of its own.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{content}, make([]byte, 1<<20))
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

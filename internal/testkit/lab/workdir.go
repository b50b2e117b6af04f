package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

const (
	workDirPrefix = "rdmaprobed-lab-"
	// lockedMark appears in a work directory once its owner holds the lock, so
	// that a sweep cannot take a directory between its creation and its locking.
	lockedMark = "locked"

	// The second try is for files that dying processes made during the first.
	janitorScript = `trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }`
)

// workDir is a lab's temporary directory. A panic or a signal runs no Go code,
// so a janitor process removes the directory when its pipe from the owner
// closes. If the janitor is killed as well, the next lab sweeps up.
type workDir struct {
	path    string
	lock    *os.File
	janitor *exec.Cmd
	alive   io.Closer // the janitor's standard input
}

func newWorkDir() (*workDir, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	sweepWorkDirs(parent)
	path, err := os.MkdirTemp(parent, workDirPrefix)
	if err != nil {
		return nil, err
	}
	d := &workDir{path: path}
	if d.lock, err = tryLock(path); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	if err = os.WriteFile(filepath.Join(path, lockedMark), nil, 0o600); err == nil {
		err = d.startJanitor()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path), d.lock.Close())
	}
	return d, nil
}

func (d *workDir) startJanitor() (err error) {
	d.janitor = exec.Command("/bin/sh", "-c", janitorScript, "lab-janitor", d.path)
	d.janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if d.alive, err = d.janitor.StdinPipe(); err != nil {
		return err
	}
	return d.janitor.Start()
}

func (d *workDir) remove() error {
	err := errors.Join(os.RemoveAll(d.path), d.alive.Close(), d.janitor.Wait(), d.lock.Close())
	if err != nil {
		return fmt.Errorf("remove %s: %w", d.path, err)
	}
	return nil
}

func (d *workDir) initrd() string             { return filepath.Join(d.path, "initrd") }
func (d *workDir) share() string              { return filepath.Join(d.path, "share") }
func (d *workDir) network(name string) string { return filepath.Join(d.path, name) }

// sweepWorkDirs removes the directories of labs whose owners are dead. Those
// that it cannot remove, such as another user's, do a new lab no harm.
func sweepWorkDirs(parent string) {
	marks, _ := filepath.Glob(filepath.Join(parent, workDirPrefix+"*", lockedMark))
	for _, mark := range marks {
		dir := filepath.Dir(mark)
		if lock, err := tryLock(dir); err == nil {
			_ = os.RemoveAll(dir)
			lock.Close()
		}
	}
}

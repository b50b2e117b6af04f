package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// onTerminal starts the process with a pseudo-terminal as its standard output.
// finish waits for it to end and for all that it wrote.
func (p *process) onTerminal() (finish func()) {
	p.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Check(p.t, err)
	testkit.Check(p.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Check(p.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Check(p.t, err)
	defer terminal.Close()

	p.cmd.Stdout = terminal
	p.start()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer screen.Close()
		_, _ = io.Copy(&p.stdout, screen) // ends with EIO, once the process has
	}()
	return func() {
		p.t.Helper()
		p.wait()
		<-copied
	}
}

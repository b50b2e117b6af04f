package doctor

import (
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// process is a program that runs on this host.
type process struct {
	pid, name string
	args      []string
	stopped   bool
	ours      bool
}

// isOurs reports whether a process's name is this program's, even if its binary has been renamed.
func (c *checker) isOurs(name string) bool {
	return strings.HasPrefix(name, program) || name != "" && name == field(c.read("proc/self/status"), "Name:")
}

// isDaemon tells `rdmaprobed` and `rdmaprobed run` from the other commands.
func (p process) isDaemon() bool {
	for i := 0; i < len(p.args); i++ {
		if p.args[i] == "--config.file" { // the one flag that every command has
			i++
		} else if !strings.HasPrefix(p.args[i], "--config.file=") {
			return p.ours && (p.args[i] == "run" || strings.HasPrefix(p.args[i], "-"))
		}
	}
	return p.ours
}

// flag returns the value that the process was given for a flag, if any.
func (p process) flag(name string) string {
	for i, arg := range p.args {
		if value, joined := strings.CutPrefix(arg, "--"+name+"="); joined {
			return value
		}
		if arg == "--"+name && i+1 < len(p.args) {
			return p.args[i+1]
		}
	}
	return ""
}

func (c *checker) process(pid string) process {
	status := c.read("proc", pid, "status")
	name := field(status, "Name:")
	return process{
		pid: pid, name: name, ours: c.isOurs(name), stopped: strings.HasPrefix(field(status, "State:"), "T"),
		args: strings.Split(strings.TrimSuffix(c.read("proc", pid, "cmdline"), "\x00"), "\x00")[1:],
	}
}

// socket is a TCP listener.
type socket struct {
	address netip.AddrPort
	uid     int
	inode   string
}

// listenerOn finds what would keep a program from listening on a TCP port, at
// one address or, if that is invalid, at all of them.
func (c *checker) listenerOn(address netip.Addr, port uint16) (socket, bool) {
	for line := range strings.Lines(c.read("proc/net/tcp") + "\n" + c.read("proc/net/tcp6")) {
		s, listens := parseListener(line)
		if listens && s.address.Port() == port && overlap(address, s.address.Addr()) {
			return s, true
		}
	}
	return socket{}, false
}

// overlap reports whether listeners at two addresses would clash.
func overlap(ours, theirs netip.Addr) bool {
	everywhere := !ours.IsValid() || ours.IsUnspecified()
	return everywhere || ours.WithZone("") == theirs || theirs.IsUnspecified() && (theirs.Is6() || ours.Is4())
}

// parseListener reads a line of /proc/net/tcp or tcp6.
func parseListener(line string) (socket, bool) {
	const local, state, uid, inode, listening = 1, 3, 7, 9, "0A"
	words := strings.Fields(line)
	if len(words) <= inode || words[state] != listening {
		return socket{}, false
	}
	host, portText, _ := strings.Cut(words[local], ":")
	raw, _ := hex.DecodeString(host)
	for i := 0; i+4 <= len(raw); i += 4 { // the kernel prints each word as a number in this CPU's byte order
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	address, valid := netip.AddrFromSlice(raw)
	port, err := strconv.ParseUint(portText, 16, 16)
	owner, _ := strconv.Atoi(words[uid])
	return socket{netip.AddrPortFrom(address.Unmap(), uint16(port)), owner, words[inode]}, valid && err == nil
}

// holderOf finds the process that has a socket. Another user's descriptors
// cannot be read, so a daemon of the socket's user is taken to be its holder.
func (c *checker) holderOf(s socket) (holder process, seen bool) {
	for _, pid := range c.list("proc") {
		if _, err := strconv.Atoi(pid); err != nil {
			continue
		}
		descriptors := c.list("proc", pid, "fd")
		readable := false
		holds := slices.ContainsFunc(descriptors, func(fd string) bool {
			target, err := fs.ReadLink(c.machine.Files(), path.Join("proc", pid, "fd", fd))
			readable = readable || err == nil
			return target == "socket:["+s.inode+"]"
		})
		if holds {
			return c.process(pid), true
		}
		if !readable && !seen && effectiveID(field(c.read("proc", pid, "status"), "Uid:")) == s.uid {
			if p := c.process(pid); p.isDaemon() {
				holder, seen = p, true
			}
		}
	}
	return holder, seen
}

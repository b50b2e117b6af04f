package doctor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const unlimited = math.MaxInt64

// account is the rights that the daemon has, or would have. They are seldom
// those of the shell that runs the doctor.
type account struct {
	who    string // as the subject of a sentence
	uid    int
	groups []int // the primary one first
	// overridesModes and overridesMemlock are capabilities.
	overridesModes, overridesMemlock bool
	memlock                          int64
	// limitsOf is the process whose limits the daemon has, or would inherit.
	limitsOf string
}

// processAccount reads the rights of a process, which may be "self".
func (e *exam) processAccount(pid, who string) account {
	status := e.read("proc", pid, "status")
	capabilities, _ := strconv.ParseUint(field(status, "CapEff:"), 16, 64)
	// CAP_IPC_LOCK counts only in the first user namespace, which maps every ID.
	idMap := strings.Join(strings.Fields(e.read("proc", pid, "uid_map")), " ")
	softLimit, _, _ := strings.Cut(field(e.read("proc", pid, "limits"), "Max locked memory"), " ")
	uid := effectiveID(field(status, "Uid:"))
	return account{
		who:              fmt.Sprintf("%s (user %s)", who, userName(uid)),
		uid:              uid,
		groups:           append([]int{effectiveID(field(status, "Gid:"))}, numbers(field(status, "Groups:"))...),
		overridesModes:   capabilities&(1<<unix.CAP_DAC_OVERRIDE) != 0,
		overridesMemlock: capabilities&(1<<unix.CAP_IPC_LOCK) != 0 && (idMap == "" || idMap == "0 0 4294967295"),
		memlock:          parseLimit(softLimit),
		limitsOf:         pid,
	}
}

// unitAccount returns the rights that systemd would start the daemon with. It
// fails if the unit's user does not exist.
func (e *exam) unitAccount(ctx context.Context, unit string) (account, error) {
	name := cmp.Or(field(unit, "User="), "root")
	uid, err := e.machine.Output(ctx, "id", "-u", "--", name)
	if err != nil {
		return account{}, err
	}
	memberships, _ := e.machine.Output(ctx, "id", "-G", "--", name) // without them, the unit's own remain
	a := account{who: fmt.Sprintf("%s (user %s)", unitName, name), memlock: parseLimit(field(unit, "LimitMEMLOCKSoft="))}
	a.uid, _ = strconv.Atoi(strings.TrimSpace(string(uid)))
	a.groups = slices.Concat(groupIDs(field(unit, "Group=")), numbers(string(memberships)), groupIDs(field(unit, "SupplementaryGroups=")))
	if len(a.groups) == 0 {
		return account{}, fmt.Errorf("%s has no group", name)
	}
	a.overridesModes = a.uid == 0
	a.overridesMemlock = a.uid == 0 || strings.Contains(field(unit, "AmbientCapabilities="), "cap_ipc_lock")
	return a, nil
}

func groupIDs(names string) []int {
	var ids []int
	for _, name := range strings.Fields(names) {
		if group, err := user.LookupGroup(name); err == nil {
			name = group.Gid
		}
		ids = append(ids, numbers(name)...)
	}
	return ids
}

func numbers(text string) []int {
	var all []int
	for _, word := range strings.Fields(text) {
		if n, err := strconv.Atoi(word); err == nil {
			all = append(all, n)
		}
	}
	return all
}

// effectiveID picks from the real, effective, saved and file system IDs.
func effectiveID(ids string) int {
	if all := numbers(ids); len(all) > 1 {
		return all[1]
	}
	return 0
}

// parseLimit takes what is no number, such as "unlimited" or "infinity", for no limit.
func parseLimit(text string) int64 {
	limit, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return unlimited
	}
	return limit
}

func userName(uid int) string {
	if known, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return known.Username
	}
	return strconv.Itoa(uid)
}

// may reports whether the account has the access asked for, in the bits of
// access(2). A file with an ACL gets the benefit of the doubt.
func (a account) may(file fileInfo, access uint32) bool {
	granted := uint32(file.mode.Perm())
	switch {
	case a.overridesModes || file.hasACL:
		return true
	case file.uid == a.uid:
		granted >>= 6
	case slices.Contains(a.groups, file.gid):
		granted >>= 3
	}
	return granted&access == access
}

// barrier returns the file, or the first directory on the way to it, that
// denies the daemon an access. What cannot be looked at is no barrier.
func (e *exam) barrier(path string, access uint32) (string, bool) {
	if parent := filepath.Dir(path); parent != path {
		if directory, barred := e.barrier(parent, unix.X_OK); barred {
			return directory, true
		}
	}
	info, err := e.machine.Stat(path)
	return path, err == nil && !e.account.may(info, access)
}

// checkReadable reports whether the daemon may read a file, and if not, says
// so with the command that opens the file to it.
func (e *exam) checkReadable(check, file, command string) bool {
	barrier, barred := e.barrier(file, unix.R_OK)
	if !barred {
		return true
	}
	f := found(Problem, check, "%s may not read %s", e.account.who, file)
	if barrier == file {
		e.add(f.command("%s", command))
	} else {
		e.add(f.remedy("move the file to /etc/rdmaprobed, or let that user enter " + barrier))
	}
	return false
}

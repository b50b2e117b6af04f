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
	// overridesModes is CAP_DAC_OVERRIDE, and overridesMemlock is CAP_IPC_LOCK.
	overridesModes, overridesMemlock bool
	memlock                          int64
	// limitsOf is the process whose limits the daemon has, or would inherit.
	limitsOf string
}

// processAccount reads the rights of a process, which may be "self".
func (c *checker) processAccount(pid, who string) account {
	status := c.read("proc", pid, "status")
	capabilities, _ := strconv.ParseUint(field(status, "CapEff:"), 16, 64)
	// CAP_IPC_LOCK counts only in the first user namespace, which maps every ID.
	idMap := strings.Join(strings.Fields(c.read("proc", pid, "uid_map")), " ")
	softLimit, _, _ := strings.Cut(field(c.read("proc", pid, "limits"), "Max locked memory"), " ")
	uid := effectiveID(field(status, "Uid:"))
	return account{
		who:              fmt.Sprintf("%s (user %s)", who, userName(uid)),
		uid:              uid,
		groups:           append([]int{effectiveID(field(status, "Gid:"))}, groupIDs(field(status, "Groups:"))...),
		overridesModes:   capabilities&(1<<unix.CAP_DAC_OVERRIDE) != 0,
		overridesMemlock: capabilities&(1<<unix.CAP_IPC_LOCK) != 0 && (idMap == "" || idMap == "0 0 4294967295"),
		memlock:          parseLimit(softLimit),
		limitsOf:         pid,
	}
}

// unitAccount returns the rights that systemd would start the daemon with. It
// fails if the unit's user does not exist.
func (c *checker) unitAccount(ctx context.Context, unit string) (account, error) {
	name := cmp.Or(field(unit, "User="), "root")
	uid, err := c.machine.Output(ctx, "id", "-u", "--", name)
	if err != nil {
		return account{}, err
	}
	memberships, _ := c.machine.Output(ctx, "id", "-G", "--", name) // without them, the unit's own remain
	a := account{
		who:     fmt.Sprintf("%s (user %s)", unitName, name),
		groups:  groupIDs(field(unit, "Group="), string(memberships), field(unit, "SupplementaryGroups=")),
		memlock: parseLimit(field(unit, "LimitMEMLOCKSoft=")),
	}
	a.uid, _ = strconv.Atoi(strings.TrimSpace(string(uid)))
	if len(a.groups) == 0 {
		return account{}, fmt.Errorf("%s has no group", name)
	}
	a.overridesModes = a.uid == 0
	a.overridesMemlock = a.uid == 0 || strings.Contains(field(unit, "AmbientCapabilities="), "cap_ipc_lock")
	return a, nil
}

// groupIDs reads lists of group names and numbers, and leaves out unknown names.
func groupIDs(lists ...string) []int {
	var ids []int
	for _, word := range strings.Fields(strings.Join(lists, " ")) {
		if id, err := strconv.Atoi(word); err == nil {
			ids = append(ids, id)
		} else if group, err := user.LookupGroup(word); err == nil {
			id, _ = strconv.Atoi(group.Gid) // a number on Linux
			ids = append(ids, id)
		}
	}
	return ids
}

// effectiveID picks from the real, effective, saved and file system IDs. It is 0 if they are unknown.
func effectiveID(ids string) int {
	var realID, effective int
	_, _ = fmt.Sscan(ids, &realID, &effective)
	return effective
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
// access(2). A file with an ACL is assumed to grant it.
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

// deniedAt returns the file, or the first directory on the way to it, that denies
// the daemon an access. It returns "" if none does, or none can be looked at.
func (c *checker) deniedAt(path string, access uint32) string {
	if parent := filepath.Dir(path); parent != path {
		if directory := c.deniedAt(parent, unix.X_OK); directory != "" {
			return directory
		}
	}
	if info, err := c.machine.Stat(path); err == nil && !c.account.may(info, access) {
		return path
	}
	return ""
}

// checkReadable reports whether the daemon may read a file. If not, it records
// a problem, with the command that opens the file to the daemon.
func (c *checker) checkReadable(check, file, command string) bool {
	denied := c.deniedAt(file, unix.R_OK)
	if denied == "" {
		return true
	}
	f := c.problem(check, "%s may not read %s", c.account.who, file)
	if denied == file {
		f.Command = command
	} else {
		f.Remedy = "move the file to /etc/rdmaprobed, or let that user enter " + denied
	}
	return false
}

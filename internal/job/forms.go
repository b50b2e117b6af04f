package job

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// form is one way in which a library logs an RDMA error.
type form struct {
	library string
	// marker is in every such line. It starts with a byte that is rare in logs, which makes the search quick.
	marker []byte
	// flush matches the line of a request that was dropped for an earlier error.
	flush [][]byte
	// parse gets the line before the marker, and from it on. It sets no status if the line is no such error after all.
	parse func(before, from string) logged
}

// logged is an error, with what it takes to find its later lines.
type logged struct {
	triage.JobError
	stamp
	// more reads a later line, and reports whether others may follow. It is nil if the error is complete.
	more func(e *logged, line string) bool
}

const openMPI = "Open MPI"

var forms = []form{
	{"NCCL", []byte("Got completion "), markers("with error 5,", "status=5 ", "FLUSH_ERR(5)"), parseNCCL},
	{"NCCL", []byte("_qp failed with "), nil, parseNCCLSetup},
	{"UCX", []byte("(synd 0x"), markers("(synd 0x5 "), parseUCX},
	{"UCX", []byte("[qpn 0x"), markers("Flushed Error"), parseUCXVerbs},
	{openMPI, []byte("Q with status "), markers("status number 5 "), parseOpenMPI},
	{openMPI, []byte("MPI processes has been"), nil, parseOpenMPIHelp},
	{"Mooncake", []byte("Process failed for slice"), markers("Flushed Error"), parseMooncake},
}

// peerGone is what most ranks of NCCL log when another has failed.
var peerGone = []byte("Connection closed by remote peer")

func markers(texts ...string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

func (f *form) isFlush(line []byte) bool {
	return slices.ContainsFunc(f.flush, func(marker []byte) bool { return bytes.Contains(line, marker) })
}

const retryExceeded = "transport retry counter exceeded"

// statuses are ibv_wc_status_str's words for the statuses that RC connections give.
var statuses = map[string]string{
	"1": "local length error", "2": "local QP operation error", "4": "local protection error",
	"7": "bad response error", "8": "local access error", "9": "remote invalid request error",
	"10": "remote access error", "11": "remote operation error", "12": retryExceeded, "13": "RNR retry counter exceeded",
}

func withStatus(status string) (e logged) {
	e.Status, e.Unanswered = status, status == retryExceeded
	return e
}

func withStatusNumber(number string) logged {
	if number == "" || number == "0" {
		return logged{}
	}
	return withStatus(cmp.Or(statuses[number], "status "+number))
}

// find returns the first group of a pattern's first match, or "".
func find(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// findLast is find for the match that is nearest to the message, since launchers put their own prefixes first.
func findLast(pattern *regexp.Regexp, text string) string {
	if matches := pattern.FindAllStringSubmatch(text, -1); matches != nil {
		return matches[len(matches)-1][1]
	}
	return ""
}

// gid is empty for none, and for the zeros that NCCL prints before it knows one.
func gid(text string) string {
	if text == "" || text == "::" {
		return ""
	}
	return "gid=" + text
}

const (
	hostName = `(\w[\w.-]*)`
	gidText  = `([0-9a-fA-F]*:[0-9a-fA-F:.]+)`
)

var (
	ncclHost      = regexp.MustCompile(hostName + `:\d+:\d+ \[-?\d+\]`)
	ncclStatus    = regexp.MustCompile(`with (?:error |status=(?:\w+\()?)(\d+)[,) ]`)
	ncclPeer      = regexp.MustCompile(`from peer ([\w.:%-]+<\d+>)`)
	ncclLocalGID  = regexp.MustCompile(`local(?:Gid| GID) ` + gidText)
	ncclRemoteGID = regexp.MustCompile(`remote(?:Gids? ?| GID )` + gidText)
	ncclDevice    = regexp.MustCompile(`(?: hca| on dev) ([\w.-]+)`)
)

func parseNCCL(before, from string) logged {
	if !strings.Contains(before, "NET/IB") {
		return logged{}
	}
	return withNCCLEnds(withStatusNumber(find(ncclStatus, from)), before, from)
}

// parseNCCLSetup reads the timeout of a RoCE connection whose peer's MAC address cannot be found.
func parseNCCLSetup(before, from string) (e logged) {
	if strings.HasSuffix(before, "NCCL WARN Call to ibv_modify") && strings.Contains(from, "Connection timed out") {
		e.Status, e.Unanswered = "connection setup timed out", true
	}
	return withNCCLEnds(e, before, from)
}

func withNCCLEnds(e logged, before, from string) logged {
	e.Local = triage.JobEnd{
		Host: findLast(ncclHost, before), Device: find(ncclDevice, from), Port: gid(find(ncclLocalGID, from)),
	}
	e.Remote = triage.JobEnd{Host: find(ncclPeer, from), Port: gid(find(ncclRemoteGID, from))}
	return e
}

var (
	ucxProcess     = regexp.MustCompile(`\[(\w[\w.-]*:\d+) *:[^\]]*\]`)
	ucxError       = regexp.MustCompile(`([A-Z][a-z][A-Za-z -]*?) on ([\w.-]+):\d+(?:/\w+)? $`)
	ucxVerbsStatus = regexp.MustCompile(`send completion with error: ([A-Za-z ]+) $`)
	ucxGID         = regexp.MustCompile(`\bdgid[= ]` + gidText)
	ucxLID         = regexp.MustCompile(`\b[dr]lid[= ](\d+)`)
)

func parseUCX(before, _ string) logged {
	match := ucxError.FindStringSubmatch(before)
	if match == nil {
		return logged{}
	}
	e := withStatus(strings.Replace(match[1], "Transport retry count exceeded", retryExceeded, 1))
	e.Local.Device = match[2]
	return withUCXProcess(e, before)
}

func parseUCXVerbs(before, _ string) logged {
	return withUCXProcess(withStatus(find(ucxVerbsStatus, before)), before)
}

// withUCXProcess looks for the peer in the same process's next line.
func withUCXProcess(e logged, before string) logged {
	process := findLast(ucxProcess, before)
	e.Local.Host, _, _ = strings.Cut(process, ":")
	e.more = func(e *logged, line string) bool {
		message, peer, hasPeer := strings.Cut(line, "[rqpn ")
		if process == "" || findLast(ucxProcess, message) != process {
			return true
		}
		// On RoCE the field of the LID holds a UDP port, which lies above all unicast LIDs.
		const firstMulticastLID = 0xc000
		lid, _ := strconv.Atoi(find(ucxLID, peer))
		if hasPeer && lid > 0 && lid < firstMulticastLID {
			e.Remote.Port = "lid=" + strconv.Itoa(lid)
		}
		e.Remote.Port = cmp.Or(gid(find(ucxGID, peer)), e.Remote.Port)
		return false
	}
	return e
}

var (
	openMPIEnds   = regexp.MustCompile(`from ` + hostName + ` (?:to: ` + hostName + ` )?error polling \w+ C$`)
	openMPIStatus = regexp.MustCompile(`status number (\d+) `)
	openMPIField  = regexp.MustCompile(`(Local host|Local device|Peer host): +` + hostName)
)

func parseOpenMPI(before, from string) logged {
	ends := openMPIEnds.FindStringSubmatch(before)
	if ends == nil {
		return logged{}
	}
	e := withStatusNumber(find(openMPIStatus, from))
	e.Local.Host = ends[1]
	if ends[2] != "unknown" {
		e.Remote.Host = ends[2]
	}
	return e
}

func parseOpenMPIHelp(before, _ string) logged {
	if !strings.HasSuffix(before, "InfiniBand retry count between two ") {
		return logged{}
	}
	e := withStatus(retryExceeded)
	e.more = func(e *logged, line string) bool {
		switch field := openMPIField.FindStringSubmatch(line); {
		case field == nil:
		case field[1] == "Local host":
			e.Local.Host = field[2]
		case field[1] == "Local device":
			e.Local.Device = field[2]
		default:
			if field[2] != "unknown" {
				e.Remote.Host = field[2]
			}
			return false
		}
		return true
	}
	return e
}

var mooncakeError = regexp.MustCompile(
	`local_nic: ([\w.-]+), peer_nic: ([\w.:-]+|\[[0-9a-fA-F:]+\]:\d+)@([\w.-]+),.*?\): ([A-Za-z][A-Za-z ]*[a-z])`)

// parseMooncake finds no local host, since the line has none.
func parseMooncake(_, from string) logged {
	match := mooncakeError.FindStringSubmatch(from)
	if match == nil {
		return logged{}
	}
	e := withStatus(match[4])
	e.Local.Device = match[1]
	e.Remote = triage.JobEnd{Host: match[2], Device: match[3]}
	return e
}

package job

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

var (
	now    = time.Date(2026, 1, 2, 4, 0, 0, 0, time.UTC)
	failed = time.Date(2026, 1, 2, 3, 12, 41, 0, time.UTC)
	utc    = testkit.Must(NewClock("UTC", now))
)

const (
	nccl     = "gpu1:4711:4790 [3] transport/net_ib.cc:1698 NCCL WARN "
	fromPeer = "Got completion from peer 192.0.2.2<54862> with "
	gids     = " localGid ::ffff:198.18.3.1 remoteGids::ffff:198.18.3.2"
	retry    = nccl + "NET/IB: " + fromPeer + "status=12 opcode=0 len=0 vendor err 129 (Send)" + gids + " hca mlx5_3"
	flush    = nccl + "NET/IB: " + fromPeer + "status=5 opcode=0 len=0 vendor err 249 (Recv) hca mlx5_0"
	echo     = "gpu9:1:2 [0] misc/socket.cc:49 NCCL WARN socketProgress: Connection closed by remote peer gpu1<4>"
	ucx      = "[gpu1:471  :0:471] ib_mlx5_log.c:179  "
	mpiLine  = "[[62713,1],7][btl_openib_component.c:3224:handle_wc] from gpu1.example.org to: gpu2 error polling LP CQ " +
		"with status RETRY EXCEEDED ERROR status number 12 for wr_id 4135 opcode 1  vendor error 129 qp_idx 0"
	mpiHelp = "The InfiniBand retry count between two MPI processes has been\nexceeded.\n\n" +
		"  Local host:   gpu1\n  Local device: mlx5_3\n  Peer host:    gpu2"
	mooncake = "worker_pool.cpp:281] Worker: Process failed for slice (opcode: 1, source_addr: 0x7f00, length: 65536, " +
		"dest_addr: 0x7e00, local_nic: mlx5_3, peer_nic: 192.0.2.2:12345@mlx5_2, dest_rkey: 2105, retry_cnt: 0): "

	bothGIDs = "gpu1 gid=::ffff:198.18.3.1 > 192.0.2.2<54862> gid=::ffff:198.18.3.2"
	withHCA  = "gpu1 mlx5_3 gid=::ffff:198.18.3.1 > 192.0.2.2<54862> gid=::ffff:198.18.3.2"
)

// errorForms are written from the format strings in each project's source.
var errorForms = map[string]struct{ text, ends, status string }{
	"NCCL 2.9": {text: nccl + "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129", ends: "gpu1 >"},
	"NCCL 2.10": {text: nccl + "NET/IB : " + fromPeer + "error 12, opcode 0, len 0, vendor err 129",
		ends: "gpu1 > 192.0.2.2<54862>"},
	"NCCL 2.18": {text: nccl + "NET/IB : " + fromPeer + "error 12, opcode 0, len 0, vendor err 129 (Send) " +
		"localGid ::ffff:198.18.3.1 remoteGid ::ffff:198.18.3.2", ends: bothGIDs},
	"NCCL 2.20": {text: nccl + "NET/IB : " + fromPeer + "status=12 opcode=0 len=0 vendor err 129 (Send)" + gids,
		ends: bothGIDs},
	"NCCL 2.22": {text: retry, ends: withHCA},
	"NCCL 2.22 over IPv6": {text: nccl + "NET/IB: Got completion from peer fe80::2%eth0<5> with status=12 opcode=0 len=0 " +
		"vendor err 129 (Send) localGid fe80::1 remoteGidsfe80::2 hca mlx5_3",
		ends: "gpu1 mlx5_3 gid=fe80::1 > fe80::2%eth0<5> gid=fe80::2"},
	"NCCL 2.28": {text: nccl + "NET/IB: " + fromPeer + "status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) reqSize=0 " +
		"vendor_err=129 req_type=Send" + gids + " hca mlx5_3", ends: withHCA},
	"NCCL 2.29 on InfiniBand": {text: "gpu1:4711:4790 [3] p2p.cc:612 (ncclIbTest) NCCL WARN NET/IB: " + fromPeer +
		"status=IBV_WC_REM_ACCESS_ERR(10) opcode=IBV_WC_SEND(0) vendor_err=136  hca mlx5_3",
		ends: "gpu1 mlx5_3 > 192.0.2.2<54862>", status: "remote access error"},
	"NCCL setup": {text: nccl + "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_3:1, curr state " +
		"INIT, next state RTR, local GID index 3, local GID ::ffff:198.18.3.1, remote GID ::ffff:198.18.3.2",
		ends: "gpu1 mlx5_3 gid=::ffff:198.18.3.1 > gid=::ffff:198.18.3.2", status: "connection setup timed out"},
	"UCX RC on InfiniBand": {text: ucx + "Transport retry count exceeded on mlx5_3:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n" +
		"[gpu7:9    :0:9] ib_mlx5_log.c:179  RC QP 0x1 wqe[0]: SEND --e [rqpn 0x2 dlid=99 sl=0 port=1 src_path_bits=0]\n" +
		ucx + "RC QP 0x1a wqe[0]: SEND --e [inl len 10] [rqpn 0x2b dlid=17 sl=0 port=1 src_path_bits=0]",
		ends: "gpu1 mlx5_3 > lid=17"},
	"UCX DC on InfiniBand": {text: ucx + "Transport retry count exceeded on mlx5_3:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n" +
		ucx + "DCI QP 0x1a wqe[0]: SEND s-e [rqpn 0x2b rlid 17] [inl len 10]", ends: "gpu1 mlx5_3 > lid=17"},
	"UCX on RoCE": {text: ucx + "Transport retry count exceeded on mlx5_3:1/RoCE (synd 0x15 vend 0x81 hw_synd 0/0)\n" +
		ucx + "RC QP 0x1a wqe[0]: SEND --e [rqpn 0x2b dlid=49152 sl=0 port=1 src_path_bits=0 dgid=::ffff:198.18.3.2 " +
		"sgid_index=3 traffic_class=0]", ends: "gpu1 mlx5_3 > gid=::ffff:198.18.3.2"},
	"UCX as an ordinary message": {text: "[gpu1:471  :a]     ib_mlx5_log.c:179  UCX  ERROR Remote access error on " +
		"mlx5_3:1/IB (synd 0x13 vend 0x88 hw_synd 0/0)", ends: "gpu1 mlx5_3 >", status: "Remote access error"},
	"UCX over verbs": {text: ucx + "send completion with error: transport retry counter exceeded [qpn 0x1a wrid 0x1 " +
		"vendor_err 0x81]\n" + ucx + "[rqpn 0x2b dlid=17 sl=0 port=1 src_path_bits=0]", ends: "gpu1 > lid=17"},
	"Open MPI's line":      {text: mpiLine, ends: "gpu1.example.org > gpu2"},
	"Open MPI's paragraph": {text: "  Local host: gpu8\n" + mpiHelp, ends: "gpu1 mlx5_3 > gpu2"},
	"Open MPI's both":      {text: mpiLine + "\n" + mpiHelp, ends: "gpu1.example.org mlx5_3 > gpu2"},
	"Mooncake": {text: mooncake + "Work Request Flushed Error\n" + mooncake + retryExceeded,
		ends: "mlx5_3 > 192.0.2.2:12345 mlx5_2"},
}

func read(t testing.TB, text string) Log {
	log, err := ReadLog(strings.NewReader(text), utc)
	testkit.Check(t, err)
	return log
}

func endsOf(log Log) string {
	if log.first == nil {
		return "no error"
	}
	l, r := log.first.Local, log.first.Remote
	return strings.Join(strings.Fields(fmt.Sprintln(l.Host, l.Device, l.Port, ">", r.Host, r.Device, r.Port)), " ")
}

func TestEveryFormIsReadUnderEveryLauncherAndHoweverItIsSaved(t *testing.T) {
	prefixes := []string{
		"", "  17: ", "[default3]:", "[rank3]:", "[1,17]<stderr>:", "[prterun-login-99@1,17]<stdout>: ", "gpu5: ",
		"[pod/train-3/main] 2026-01-02T03:12:41.5Z ", "\x1b[36m(Worker pid=7, ip=192.0.2.9)\x1b[0m ",
	}
	junk := make([]byte, 5_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(junk)
	savings := map[string]func(string) string{
		"plain":   func(s string) string { return s },
		"CRLF":    func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":      func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"colours": func(s string) string { return strings.ReplaceAll(s, "e", "\x1b[01;31m\x1b[Ke\x1b[m") },
		"junk":    func(s string) string { return string(junk) + "\x00\xff" + s + "\n" + string(junk) },
		"UTF-16": func(s string) string {
			return testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
		"gzip": func(s string) string {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = io.WriteString(w, s)
			testkit.Check(t, w.Close())
			return packed.String()
		},
	}
	for name, form := range errorForms {
		for i, prefix := range prefixes {
			text := prefix + strings.ReplaceAll(echo+"\n"+flush+"\n"+form.text+"\n"+flush, "\n", "\n"+prefix)
			for saving, save := range savings {
				if i > 1 && saving != "plain" {
					continue
				}
				log := read(t, save(text))
				if endsOf(log) != form.ends || log.first.Status != cmp.Or(form.status, retryExceeded) {
					t.Fatalf("%s after %q, %s: read %s: %+v", name, prefix, saving, endsOf(log), log.first)
				}
			}
		}
	}
}

func TestAnErrorIsFoundAnywhereInALineOfMegabytes(t *testing.T) {
	for at := maxLine - 5*maxMessage; at < maxLine+maxMessage; at += 61 {
		text := strings.Repeat("#", at) + retry + strings.Repeat(" ", maxLine)
		if log := read(t, text); endsOf(log) != withHCA || log.first.Line != 1 {
			t.Fatalf("at %d: read %s", at, endsOf(log))
		}
	}
}

func TestTheFirstErrorIsTheEarliestAndNotTheTopmost(t *testing.T) {
	late := strings.Replace(retry, "gpu1", "gpu8", 1)
	log := read(t, "[2026-01-02 03:12:50] "+late+"\n[2026-01-02 03:12:41] "+retry+"\n[2026-01-02 03:12:41] "+late)
	if endsOf(log) != withHCA || log.first.Line != 2 {
		t.Errorf("read line %d: %s", log.first.Line, endsOf(log))
	}
}

func TestTimesAreReadAsLaunchersAndLibrariesWriteThem(t *testing.T) {
	berlin := testkit.Must(NewClock("+01:00", now))
	for _, prefix := range []string{
		"[2026-01-02 04:12:41] ", "2026-01-02 04:12:41,000 ", "2026-01-02T03:12:41.000000000Z [2026-01-02 11:12:41] ",
		"2026-01-02T05:12:41+0200 gpu1 sh[1]: ", "[1767323561.000000] ", "E0102 04:12:41.000000 17 ",
		"E20260102 04:12:41.000000 17 ", "[rank3]:[E102 04:12:41.000000000 ", "Fri Jan  2 04:12:41 2026[1,0]<stderr>:",
		"Jan 02 04:12:41 gpu1 sh[1]: ",
	} {
		if got := berlin.read(prefix); !got.at.Equal(failed) {
			t.Errorf("%q is read as %v (%v)", prefix, got.at, got.problem)
		}
	}
}

func TestNoTimeIsAssumedInSilence(t *testing.T) {
	berlin := testkit.Must(time.LoadLocation("Europe/Berlin"))
	assumed := testkit.Must(NewClock("", now.In(berlin)))
	stamped := "[2026-01-02 04:12:41] " + retry
	ran := triage.Job{ID: "7", Nodes: []string{"gpu1"}, Start: failed.Add(-5 * time.Hour), End: failed.Add(time.Minute)}
	for name, c := range map[string]struct {
		text                string
		clock               Clock
		job                 triage.Job
		latest              time.Time
		note, doubt, untold string
	}{
		"a zone in the line":    {text: "2026-01-02T03:12:41Z " + retry, clock: assumed, latest: failed},
		"a zone that is given":  {text: stamped, clock: testkit.Must(NewClock("Europe/Berlin", now)), latest: failed},
		"the local zone":        {text: stamped, clock: assumed, latest: failed, note: "CET (+01:00)", doubt: "--log-zone"},
		"the job's end agrees":  {text: stamped, clock: assumed, job: ran, latest: failed, note: "CET"},
		"no time but the job's": {text: retry, clock: assumed, job: ran, latest: ran.End},
		"a time in a later line": {text: retry + "\n[rank3]:[E102 03:12:41.0 x.cpp:1] Watchdog", clock: utc, latest: failed,
			note: "has no time", doubt: "estimated"},
		"errors for an hour": {text: "[2026-01-02 03:12:41] " + retry + "\n[2026-01-02 03:59:00] " + retry, clock: utc,
			latest: failed, doubt: "went on for 46m"},
		"no time at all":  {text: retry, clock: utc, untold: "has no time"},
		"the future":      {text: stamped, clock: utc, untold: "yet to come"},
		"outside the job": {text: "[2026-01-02 03:40:00] " + retry, clock: utc, job: ran, untold: "outside the job's time"},
		"a repeated hour": {text: "[2025-10-26 02:30:00] " + retry, clock: assumed, untold: "came twice"},
		"no error":        {text: "loss 0.3\nSegmentation fault", clock: utc, untold: "has no RDMA error;"},
		"only effects":    {text: echo + "\n" + flush, clock: utc, untold: "no RDMA error, only 2 lines"},
	} {
		job, err := testkit.Must(ReadLog(strings.NewReader(c.text), c.clock)).AddTo(c.job)
		says := func(text, want string) bool { return strings.Contains(text, want) && (text == "") == (want == "") }
		if c.untold != "" {
			if !says(fmt.Sprint(err), c.untold) {
				t.Errorf("%s: %v", name, err)
			}
		} else if err != nil || !job.Error.Latest.Equal(c.latest) ||
			!says(strings.Join(job.Notes, ""), c.note) || !says(job.Doubt, c.doubt) {
			t.Errorf("%s: %v, %+v, %+v", name, err, job, job.Error)
		}
	}
}

func TestAFileWithoutTimesIsDatedByItsLastChange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.out")
	testkit.Check(t, os.WriteFile(path, []byte(retry), 0o644))
	testkit.Check(t, os.Chtimes(path, failed, failed))
	job, err := testkit.Must(OpenLog(path, utc)).AddTo(triage.Job{})
	if err != nil || !job.Error.Latest.Equal(failed) || job.Doubt == "" || !strings.Contains(job.Notes[0], "last changed") {
		t.Errorf("%v, %+v", err, job)
	}
}

func FuzzALogGivesAQuestionThatADaemonTakesOrSaysWhyNot(f *testing.F) {
	for _, form := range errorForms {
		f.Add("[2026-01-02 03:12:41] " + form.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		log, err := ReadLog(strings.NewReader(text), utc)
		if err != nil { // it looks like gzip
			return
		}
		job, err := log.AddTo(triage.Job{})
		if err != nil {
			return
		}
		query, err := api.ParseQuery(job.Query().Values(), now.Add(clockSkew))
		if err != nil && job.Error.Earliest.Year() > 1970 || err == nil && len(query.Nodes) == 0 {
			t.Errorf("%+v gives %+v: %v", job.Error, query, err)
		}
	})
}

// BenchmarkALogOfAGigabyte has 4,096 ranks, each of which ends with flushes and an error.
func BenchmarkALogOfAGigabyte(b *testing.B) {
	var info, end bytes.Buffer
	for rank := range 4096 {
		fmt.Fprintf(&info, "%4d: gpu%d:4711:4790 [%d] NCCL INFO Channel 07/0 : %[1]d[3] -> 17[3] [send] via NET/IB/3/GDRDMA\n"+
			"%4[1]d: \x1b[32m2026-01-02 03:10:00,123 INFO\x1b[0m step 1200 | loss 2.3145 | lr 3.0e-04\n", rank, rank/8, rank%8)
		for _, line := range []string{echo, flush, flush, retry} {
			fmt.Fprintf(&end, "%4d: [2026-01-02 03:12:%02d] %s\n", rank, 59-rank%19, line)
		}
	}
	copies := int(1e9) / info.Len()
	b.SetBytes(int64(copies*info.Len() + end.Len()))
	b.ReportAllocs()
	for b.Loop() {
		var parts []io.Reader
		for range copies {
			parts = append(parts, bytes.NewReader(info.Bytes()))
		}
		log := testkit.Must(ReadLog(io.MultiReader(append(parts, bytes.NewReader(end.Bytes()))...), utc))
		if !log.first.at.Equal(failed) {
			b.Fatalf("read %+v", log.first)
		}
	}
}

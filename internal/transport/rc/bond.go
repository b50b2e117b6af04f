package rc

/*
#include <infiniband/verbs.h>

static int modify_qp_lag_port(void *function, void *qp, uint8_t member)
{
	return ((int (*)(struct ibv_qp *, uint8_t))function)(qp, member);
}
*/
import "C"

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport/dynlib"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// bond is the cables of a RoCE port that has several. It is zero for any other port.
type bond struct {
	members        int
	bytesPerSecond float64 // of those that carry traffic; the port itself gives only one's
}

func bondUnder(sysfs fs.FS, facts portFacts) bond {
	if facts.port.InfiniBand || facts.iwarp {
		return bond{}
	}
	for _, iface := range facts.interfaces {
		read := func(name string) string {
			text, _ := fs.ReadFile(sysfs, path.Join("class/net", iface.Name, name))
			return strings.TrimSpace(string(text))
		}
		members := strings.Fields(read("bonding/slaves"))
		if len(members) == 0 || !ownsEvery(sysfs, facts.device, members) {
			continue
		}
		megabits, _ := strconv.Atoi(read("speed"))
		return bond{members: len(members), bytesPerSecond: float64(max(megabits, 0)) * 1e6 / 8}
	}
	return bond{}
}

// ownsEvery reports whether no member has another RDMA device. A port can also be one member of a bond of two devices.
func ownsEvery(sysfs fs.FS, device string, members []string) bool {
	for _, member := range members {
		devices, _ := fs.ReadDir(sysfs, path.Join("class/net", member, "device/infiniband"))
		if len(devices) > 0 && devices[0].Name() != device {
			return false
		}
	}
	return true
}

// modifyLAGPort returns mlx5dv_modify_qp_lag_port, or nil if the host lacks that library.
var modifyLAGPort = sync.OnceValue(func() (function unsafe.Pointer) {
	library := dynlib.Library{Name: "libmlx5.so.1", Functions: []dynlib.Function{
		{Name: "mlx5dv_modify_qp_lag_port", Address: unsafe.Pointer(&function)},
	}}
	if library.Load() != nil {
		return nil
	}
	return function
})

// member is the one, from 1, that a lane of a path sends on. The lanes of a transfer use all in turn.
func (b bond) member(flowLabel uint32, lane int) int { return 1 + (int(flowLabel)+lane)%b.members }

// pin keeps a path on one member. mlx5 hands members to queue pairs in turn, whatever their flow label, so
// a bad one would hit other links after every reconnect. The queue pair must be ready to send.
func (b bond) pin(qp *verbs.QueuePair, flowLabel uint32, lane int) {
	if b.members < 2 || modifyLAGPort() == nil {
		return
	}
	// Other drivers refuse, and so does a bond that hashes each packet. The link works all the same.
	C.modify_qp_lag_port(modifyLAGPort(), qp.Handle(), C.uint8_t(b.member(flowLabel, lane)))
}

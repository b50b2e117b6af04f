package host

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// The hw_counters of mlx5, bnxt_re and rxe. irdma and siw have none of them.
var (
	resentCounters = []string{
		"local_ack_timeout_err", "roce_adp_retrans", "packet_seq_err", "implied_nak_seq_err",
		"to_retransmits", "seq_err_naks_rcvd",
		"completer_retry_err", "rcvd_seq_err",
	}
	duplicateCounters = []string{"duplicate_request"}
)

// Totals are a port's counts since some earlier time. They include jobs' traffic.
type Totals struct {
	// Bytes are those sent and received, or zero if the port does not tell.
	Bytes [2]uint64
	// Counted is set if the driver counts retransmissions.
	Counted            bool
	Resent, Duplicates uint64
}

// Totals reads the counters. That is a firmware command, which can hang, so only
// one goroutine at a time calls it.
func (m *Meter) Totals() (totals Totals) {
	m.firstThatWorks(func(source *counters) (err error) {
		totals.Bytes, err = source.read(m.sysfs)
		return err
	})
	totals.Resent, totals.Counted = m.resent.sum(m.sysfs)
	totals.Duplicates, _ = m.duplicates.sum(m.sysfs)
	return totals
}

// counterSet is the files whose sum is one figure.
type counterSet []string

func newCounterSet(dir string, names []string) (set counterSet) {
	for _, name := range names {
		set = append(set, path.Join(dir, name))
	}
	return set
}

// sum is not known if the driver has none of the files, or one cannot be read. It then
// gives up for good, since each refused query is a line in the kernel's log.
func (s *counterSet) sum(sysfs fs.FS) (sum uint64, known bool) {
	var present counterSet
	for _, file := range *s {
		count, err := readCount(sysfs, file)
		switch {
		case err == nil:
			sum += count
			present = append(present, file)
		case isTemporary(err):
			return 0, false
		case !errors.Is(err, fs.ErrNotExist):
			*s = nil
			return 0, false
		}
	}
	*s = present
	return sum, len(present) > 0
}

func readCount(sysfs fs.FS, file string) (uint64, error) {
	text, err := fs.ReadFile(sysfs, file)
	if err != nil {
		return 0, err
	}
	count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return 0, &fs.PathError{Op: "parse", Path: file, Err: err}
	}
	return count, nil
}

// InSoftware reports whether the host's CPUs move the packets of a device, as those of Soft-RoCE and siw.
func InSoftware(sysfs fs.FS, device string) bool {
	dir := path.Join("class/infiniband", device)
	_, noHardware := fs.Stat(sysfs, path.Join(dir, "device"))
	_, noParent := fs.Stat(sysfs, path.Join(dir, "parent"))
	return noHardware != nil || noParent == nil
}

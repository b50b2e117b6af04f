package store

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// Format is the version of the files that this release writes. It is in each name.
const Format = 1

// kind is what a file's records are.
type kind string

const (
	eventsKind    kind = "events"
	levelsKind    kind = "levels"
	baselinesKind kind = "baselines"
)

// eventsRecord says that the node was watching up to its time, and what has changed since
// the record before. The first of a file has every field, and every episode that is open.
type eventsRecord struct {
	// Minor marks a record that a reader may skip: it has no layout, and no episode that is not minor.
	Minor bool      `json:"minor,omitempty"`
	Time  time.Time `json:"time"`
	// From is when this file takes over, and Started when its daemon started.
	From    time.Time `json:"from,omitzero"`
	Started time.Time `json:"started,omitzero"`
	// Layout is an [api.Report] with the node's rails, peers and bundles, and no figures.
	Layout json.RawMessage `json:"layout,omitempty"`
	// An episode replaces the one with the same subject, state and start.
	Episodes []api.Episode `json:"episodes,omitempty"`
}

// minorPrefix is how a minor record begins.
var minorPrefix = []byte(`{"minor":true`)

// levelsRecord has the figures of the minute before its time.
type levelsRecord struct {
	Time time.Time `json:"time"`
	// Report has the bundles' figures, and only the episodes of links that are apart.
	Report *api.Report `json:"report"`
	// These have a figure for each of the report's links.
	Level    []float32 `json:"level"`
	Usual    []float32 `json:"usual"`
	Attempts []uint32  `json:"attempts"`
	Failures []uint32  `json:"failures"`
	Stalls   []uint32  `json:"stalls"`
}

func (r *levelsRecord) decode(data []byte) error {
	if err := json.Unmarshal(data, r); err != nil {
		return err
	}
	if r.Report == nil || r.Report.Check() != nil {
		return errDamaged
	}
	links := 0
	for range r.Report.Links() {
		links++
	}
	if min(len(r.Level), len(r.Usual), len(r.Attempts), len(r.Failures), len(r.Stalls)) < links {
		return errDamaged
	}
	return nil
}

// timeOf reads no more of a record of levels than its time, which is the first field.
func timeOf(record []byte) (at time.Time, err error) {
	fields := json.NewDecoder(bytes.NewReader(record))
	for range 2 { // the brace and the key
		if _, err := fields.Token(); err != nil {
			return at, err
		}
	}
	err = fields.Decode(&at)
	return at, err
}

// baselinesRecord is the only record of its file.
type baselinesRecord struct {
	Time      time.Time         `json:"time"`
	Baselines []health.Baseline `json:"baselines"`
}

// file has the records of one kind, from one run of a daemon, up to the end of the hour in which it began.
type file struct {
	kind  kind
	began time.Time
	run   string

	written int64  // bytes on the disk
	pending []byte // that follow them; they are never changed in place
	sync    bool   // the next write is to be synced
	created bool   // it may be on the disk
	damaged bool
}

const (
	nameTime = "20060102T150405.000Z"
	// block is the room that the smallest file takes.
	block = 4096
	// maxRecord bounds what a damaged file can make a reader allocate.
	maxRecord = 64 << 20
)

var namePattern = regexp.MustCompile(
	fmt.Sprintf(`^([0-9T.]+Z)-([0-9A-Z]+)-(events|levels|baselines)\.v%d\.jsonl\.gz$`, Format))

func (f *file) name() string {
	return fmt.Sprintf("%s-%s-%s.v%d.jsonl.gz", f.began.Format(nameTime), f.run, f.kind, Format)
}

// parseName returns nil for a name that this release would not give.
func parseName(name string) *file {
	parts := namePattern.FindStringSubmatch(name)
	if parts == nil {
		return nil
	}
	began, err := time.Parse(nameTime, parts[1])
	if err != nil {
		return nil
	}
	return &file{began: began, run: parts[2], kind: kind(parts[3]), created: true}
}

func (f *file) size() int64 { return (f.written + int64(len(f.pending)) + block - 1) / block * block }

// ends is a time after its last record.
func (f *file) ends() time.Time { return f.began.Truncate(time.Hour).Add(time.Hour) }

// leastCompressed is the size below which a record is only stored, since unpacking many such would slow a question.
const leastCompressed = 1024

func newStoringWriter() *gzip.Writer {
	storing, _ := gzip.NewWriterLevel(nil, gzip.NoCompression) // fails only for an unknown level
	return storing
}

// encode makes a gzip member of a record, which gives it a checksum of its own. It keeps
// no compressor, since that takes a megabyte and is needed about once a minute.
func encode[Record eventsRecord | levelsRecord | baselinesRecord](zip *gzip.Writer, record Record) ([]byte, error) {
	text, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	if len(text) >= leastCompressed {
		zip = gzip.NewWriter(nil)
	}
	var member bytes.Buffer
	zip.Reset(&member)
	_, err = zip.Write(append(text, '\n'))
	err = errors.Join(err, zip.Close())
	return member.Bytes(), err
}

var errDamaged = errors.New("it is damaged")

// decoder reads files one after another, with the same buffers.
type decoder struct {
	source bufio.Reader
	unzip  gzip.Reader
	record bytes.Buffer
}

// each visits the JSON of each whole record, until visit returns false. A record that
// was cut short ends the file, as after a power cut, and is no error.
func (d *decoder) each(from io.Reader, visit func(record []byte) (more bool)) error {
	d.source.Reset(from)
	for {
		err := d.unzip.Reset(&d.source)
		if err == nil {
			d.unzip.Multistream(false)
			d.record.Reset()
			_, err = d.record.ReadFrom(io.LimitReader(&d.unzip, maxRecord))
		}
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return d.judgeRest(err)
		case !visit(d.record.Bytes()):
			return nil
		}
	}
}

// judgeRest excuses an error that only zeros follow, which a file system leaves where data never arrived.
func (d *decoder) judgeRest(cause error) error {
	if _, ofDisk := errors.AsType[*fs.PathError](cause); ofDisk {
		return cause
	}
	rest, err := io.ReadAll(io.LimitReader(&d.source, maxRecord))
	if slices.ContainsFunc(rest, func(b byte) bool { return b != 0 }) {
		return fmt.Errorf("%w: %w", errDamaged, cause)
	}
	return err
}

// isLasting reports whether an error is of the file, and not of the moment, as a lack of descriptors is.
func isLasting(err error) bool {
	return errors.Is(err, errDamaged) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EIO)
}

package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/text/plaintext"
)

const (
	// MaxBytes is several times a snapshot of 10,000 nodes with eight rails.
	MaxBytes = 1 << 30
	// maxPaths is above what a config allows. It bounds the work that a report can cause.
	maxPaths = 1024
	// maxSpread is a logarithm, far above that of any link.
	maxSpread = 10
)

const saveAgain = "save one with `rdmaprobed matrix --json > FILE`"

// Read reads a saved snapshot of this or an earlier format, in UTF-8 or, as PowerShell saves it, UTF-16.
func Read(from io.Reader) (*Snapshot, error) {
	data, err := readAtMost(from, MaxBytes)
	if err != nil {
		return nil, err
	}
	var snapshot Snapshot
	data, err = plaintext.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("it %w", err)
	}
	err = json.Unmarshal(data, &snapshot)
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("it is empty; " + saveAgain)
	case snapshot.Format > Format:
		return nil, fmt.Errorf("its format is %d, and this release reads up to %d; use a newer rdmaprobed",
			snapshot.Format, Format)
	case err != nil:
		return nil, fmt.Errorf("it is damaged or no snapshot (%w); %s", err, saveAgain)
	case snapshot.Format < 1 || snapshot.Time.IsZero():
		return nil, errors.New("it is JSON, but no snapshot; " + saveAgain)
	}
	for _, node := range snapshot.Nodes {
		if err := node.Report.Check(); err != nil {
			return nil, fmt.Errorf("it is damaged (node %.80q: %w); %s", node.Name, err, saveAgain)
		}
	}
	return &snapshot, nil
}

// readAtMost refuses a file that is too large by its size, and a stream before it has copied any of it.
func readAtMost(from io.Reader, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("it is larger than %d bytes; save a part of the fleet, with --nodes", limit)
	if file, isFile := from.(fs.File); isFile {
		if info, err := file.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		}
	}
	const chunkBytes = 1 << 20
	var chunks [][]byte
	for total := int64(0); total <= limit; {
		chunk := make([]byte, chunkBytes)
		n, err := io.ReadFull(from, chunk)
		chunks, total = append(chunks, chunk[:n]), total+int64(n)
		if ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); ended && total <= limit {
			return slices.Concat(chunks...), nil
		} else if err != nil && !ended {
			return nil, err
		}
	}
	return nil, tooLarge
}

// Check refuses a report that no daemon makes. A nil report is valid.
func (r *Report) Check() error {
	if r == nil {
		return nil
	}
	for _, b := range r.Bundles {
		if b.Paths < 1 || b.Paths > maxPaths || b.PerSecond < 0 {
			return fmt.Errorf("probe %.80q has %d paths and %g attempts a second", b.Probe, b.Paths, b.PerSecond)
		}
		if b.Spread < 0 || b.Spread > maxSpread {
			return fmt.Errorf("probe %.80q has a spread of %g", b.Probe, b.Spread)
		}
	}
	return nil
}

// Narrow returns a saved snapshot as if it had been gathered for a query. The
// snapshot keeps its own focus or window where the query has none.
func (s *Snapshot) Narrow(query Query) (*Snapshot, error) {
	narrowed := new(*s)
	if len(query.Nodes) > 0 {
		if err := narrowed.SetFocus(query.Nodes); err != nil {
			return nil, err
		}
	}
	if query.Window.IsZero() {
		return narrowed, nil
	}
	held, asked := s.Window, query.Window
	heldUpToItsTime := !held.Until.Before(s.Time)
	if asked.Until.IsZero() || asked.Until.After(held.Until) && heldUpToItsTime {
		asked.Until = held.Until
	}
	narrowed.Window = asked
	if held.IsZero() || asked.Since.Before(held.Since) || asked.Until.After(held.Until) {
		return nil, errors.New("the snapshot does not hold that time; save one with the same --since and --until")
	}
	return narrowed, nil
}

package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/rdmaprobed/rdmaprobed/internal/text/plaintext"
)

const (
	// MaxBytes is several times a snapshot of 10,000 nodes with eight rails.
	MaxBytes = 1 << 30
	// mostPaths is above what a config allows. It bounds the work that a report can cause.
	mostPaths = 1024
)

const saveAgain = "save one with `rdmaprobed matrix --json > FILE`"

// Read reads a saved snapshot of this or an earlier format, as shells save it.
func Read(from io.Reader) (*Snapshot, error) {
	data, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %d bytes; save a part of the fleet, with --nodes", MaxBytes)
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
		return nil, fmt.Errorf("its format is %d, and this release reads up to %d; use a newer rdmaprobed", snapshot.Format, Format)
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

// Check refuses a report that no daemon makes. A nil one is in order.
func (r *Report) Check() error {
	for i := 0; r != nil && i < len(r.Bundles); i++ {
		if b := &r.Bundles[i]; b.Paths < 1 || b.Paths > mostPaths || b.PerSecond < 0 {
			return fmt.Errorf("probe %.80q has %d paths and %g attempts a second", b.Probe, b.Paths, b.PerSecond)
		}
	}
	return nil
}

// Narrow returns a saved snapshot as if it had been gathered for a query. What
// the query leaves open stays as it was.
func (s *Snapshot) Narrow(query Query) (narrowed *Snapshot, err error) {
	narrowed = new(*s)
	if len(query.Nodes) > 0 {
		if narrowed.Focus, err = s.Find(query.Nodes); err != nil {
			return nil, err
		}
	}
	if query.Window.IsZero() {
		return narrowed, nil
	}
	if narrowed.Window = query.Window; query.Window.Until.IsZero() || query.Window.Until.After(s.Window.Until) && !s.Window.Until.Before(s.Time) {
		narrowed.Window.Until = s.Window.Until
	}
	if s.Window.IsZero() || narrowed.Window.Since.Before(s.Window.Since) || narrowed.Window.Until.After(s.Window.Until) {
		return nil, errors.New("the snapshot does not hold that time; save one with the same --since and --until")
	}
	return narrowed, nil
}

package filewatch

import (
	"context"
	"time"
)

const (
	pollInterval = time.Second
	// A list that is cut short may still parse, so a file must stay unchanged for this long.
	settleTime = 2 * time.Second
	// A file that is gone, or was truncated and is smaller than before, looks just
	// like one whose writer is waiting for its data.
	truncatedSettleTime = 10 * time.Second
)

// Watch signals each time that the files differ from what it last signalled, at
// first from versions, and have all settled. Rewriting the same bytes is no
// change. Signals that are not taken merge into one; the channel is never closed.
//
// It polls by path, so it notices renames, swapped symlinks and writes on other
// NFS clients, which inotify does not report.
func Watch(ctx context.Context, versions []Version) <-chan struct{} {
	if len(versions) == 0 {
		return nil
	}
	files := make([]watched, len(versions))
	for i, version := range versions {
		files[i] = watched{signalled: version, latest: version, since: time.Now()}
	}
	changes := make(chan struct{}, 1)
	go func() {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if poll(files) {
				select {
				case changes <- struct{}{}:
				default:
				}
			}
		}
	}()
	return changes
}

// poll reports whether to signal. It waits for every file, since a host may be
// moving from one file to another.
func poll(files []watched) bool {
	changed, settled := false, true
	for i := range files {
		f := &files[i]
		f.refresh()
		if f.latest.content != f.signalled.content {
			changed = true
			settled = settled && time.Since(f.since) >= f.settleTime()
		}
	}
	if !settled {
		return false
	}
	for i := range files {
		files[i].signalled = files[i].latest
	}
	return changed
}

// watched is the state of one file.
type watched struct {
	signalled, latest Version
	since             time.Time // when latest's content was first seen
	stamped           time.Time // when latest's stamp was first seen
}

func (f *watched) refresh() {
	// Timestamps are coarse: a write just after a reading may leave them as they were.
	trusted := !f.stamped.IsZero() && time.Since(f.stamped) > settleTime && f.latest.content.failure == ""
	if trusted && stampOf(f.latest.Path) == f.latest.stamp {
		return
	}
	_, version, _ := Read(f.latest.Path)
	if version.stamp != f.latest.stamp || f.stamped.IsZero() {
		f.stamped = time.Now()
	}
	if version.content != f.latest.content {
		f.since = time.Now()
	}
	f.latest = version
}

func (f *watched) settleTime() time.Duration {
	before, now := f.signalled.stamp, f.latest.stamp
	if f.latest.content.failure != "" || now.inode == before.inode && now.size < before.size {
		return truncatedSettleTime
	}
	return settleTime
}

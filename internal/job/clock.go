package job

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// clockSkew is how far another host's clock may be ahead of ours.
const clockSkew = 5 * time.Second

// Clock reads the times of a log.
type Clock struct {
	now time.Time // in the zone of the times that name none
	// assumed is set if nobody said that this is the log's zone.
	assumed bool
}

// NewClock takes the zone of now if zone is empty. An error follows the name of the flag.
func NewClock(zone string, now time.Time) (Clock, error) {
	if zone == "" {
		return Clock{now: now, assumed: true}, nil
	}
	for _, layout := range []string{"Z07:00", "-0700", "-07"} {
		if parsed, err := time.Parse(layout, zone); err == nil {
			_, offset := parsed.Zone()
			return Clock{now: now.In(time.FixedZone(zone, offset))}, nil
		}
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return Clock{}, fmt.Errorf("is %.40q, which is no zone that this host knows; "+
			"write it as in UTC, Europe/Berlin or +01:00", zone)
	}
	return Clock{now: now.In(location)}, nil
}

// stamp is the time of a line. The zero stamp is none.
type stamp struct {
	at      time.Time
	hasZone bool
	// problem is why a time that is there cannot be used.
	problem error
}

const timeOfDay = `(\d\d:\d\d:\d\d(?:[.,]\d{1,9})?)`

// stampForms are in the order in which they are trusted. Each is rewritten as [api.ParseTime] takes it.
var stampForms = []struct {
	pattern *regexp.Regexp
	rewrite string
	hasZone bool
}{
	// kubectl, journalctl and container runtimes
	{regexp.MustCompile(`(\d{4}-\d\d-\d\d)[T ]` + timeOfDay + ` ?(Z|UTC|[-+]\d\d:?\d\d)\b`), "$1 $2 $3", true},
	// UCX
	{regexp.MustCompile(`\[(\d{10}\.\d{6})\]`), "$1", true},
	// NCCL and Python
	{regexp.MustCompile(`(\d{4})[-/](\d\d)[-/](\d\d)[T ]` + timeOfDay), "$1-$2-$3 $4", false},
	// glog with and without the year, and PyTorch
	{regexp.MustCompile(`\b[IWEF](\d{4})(\d\d)(\d\d) ` + timeOfDay), "$1-$2-$3 $4", false},
	{regexp.MustCompile(`\b[IWEF](\d\d?)(\d\d) ` + timeOfDay), "$1/$2 $3", false},
	// mpirun --timestamp-output, and syslog
	{regexp.MustCompile(`\b(Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec) +(\d\d?) ` + timeOfDay + `( 2\d{3}\b)?`),
		"$1 $2$4 $3", false},
}

// read returns the time in the start of a line.
func (c Clock) read(prefix string) stamp {
	for _, form := range stampForms {
		if match := form.pattern.FindStringSubmatchIndex(prefix); match != nil {
			text := string(form.pattern.ExpandString(nil, form.rewrite, prefix, match))
			at, err := api.ParseTime(strings.ReplaceAll(text, ",", "."), c.now)
			return stamp{at, form.hasZone, err}
		}
	}
	return stamp{}
}

func (s stamp) isKnown() bool { return !s.at.IsZero() }

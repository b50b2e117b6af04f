package view

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	barWidth      = 30
	histogramRows = 8
	// EraseLine takes a progress bar off the terminal.
	EraseLine = "\r\x1b[K"
)

// ProgressBar is one line that overwrites the last.
func ProgressBar(m api.Measurement, done float64) string {
	filled := int(done * barWidth)
	return fmt.Sprintf("%s%s %s [%s%s] %3.0f%%", EraseLine, railsOf(m), format.Size(int64(m.Spec.Size)),
		strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), 100*done)
}

// WriteHistogram draws a measurement's samples, if there are enough to have a
// shape. The rows widen geometrically, so that a long tail hides nothing.
func WriteHistogram(w io.Writer, m api.Measurement) error {
	samples := m.Result.Samples
	if len(samples) < 2*histogramRows {
		return nil
	}
	low := float64(max(1, slices.Min(samples)))
	span := math.Log(max(float64(slices.Max(samples)), low+histogramRows) / low)
	var counts [histogramRows]int
	for _, sample := range samples {
		bucket := int(math.Log(float64(max(1, sample))/low) / span * histogramRows)
		counts[min(max(bucket, 0), histogramRows-1)]++
	}

	lines := []string{"", railsOf(m)}
	most := slices.Max(counts[:])
	for i, count := range counts {
		upTo := time.Duration(low * math.Exp(span*float64(i+1)/histogramRows))
		bar := strings.Repeat("#", (count*barWidth+most-1)/most)
		lines = append(lines, fmt.Sprintf("  <= %9s  %-*s  %d", format.Duration(upTo), barWidth, bar, count))
	}
	return WriteParagraphs(w, lines)
}

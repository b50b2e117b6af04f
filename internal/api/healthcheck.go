package api

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
)

// HealthcheckPath is the route that says whether a daemon's own node is fit for jobs.
const HealthcheckPath = "/api/v1/healthcheck"

const (
	// healthcheckTimeout is within the 5 s that node-problem-detector waits.
	healthcheckTimeout = 4 * time.Second
	// maxCleanFor bounds the history that each check makes its peers read.
	maxCleanFor = 24 * time.Hour
)

// ParseCleanFor reads for how long a node must have been without a fault.
func ParseCleanFor(text string) (time.Duration, error) {
	cleanFor, err := units.ParseDuration(text)
	if err == nil && (cleanFor < 0 || cleanFor > maxCleanFor) {
		err = fmt.Errorf("%s is not between 0s and %s; write it as in 10m", text, units.FormatDuration(maxCleanFor))
	}
	return cleanFor, err
}

// FetchHealthcheck is Fetch for the answer of [HealthcheckPath].
func FetchHealthcheck[T any](ctx context.Context, address string, cleanFor time.Duration) (T, error) {
	values := url.Values{}
	if cleanFor > 0 {
		values.Set("clean_for", units.FormatDuration(cleanFor))
	}
	return fetch[T](ctx, address, question{"answer", HealthcheckPath, values, healthcheckTimeout, maxStatusBytes})
}

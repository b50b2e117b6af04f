package web

import (
	"context"
	"net/http"
	"time"
)

const (
	// A request holds megabytes on a large mesh, so each route serves only a few at once, and the rest wait.
	maxRequestsAtOnce = 4
	maxWaiting        = 1024

	// maxWaitForNode is for what this node answers alone.
	maxWaitForNode = 5 * time.Second
	// maxWaitForFleet leaves a question one silent node's timeout within answerTimeout.
	maxWaitForFleet = 50 * time.Second
)

type arrivalKey struct{}

// arrivalOf returns when the request of a context reached its queue, or now if it was in none.
func arrivalOf(ctx context.Context) time.Time {
	if arrived, queued := ctx.Value(arrivalKey{}).(time.Time); queued {
		return arrived
	}
	return time.Now()
}

// limitRequests serves requests in the order of their arrival.
func limitRequests(next http.Handler, maxWait time.Duration) http.HandlerFunc {
	admitted := make(chan struct{}, maxRequestsAtOnce+maxWaiting)
	turns := make(chan struct{}, maxRequestsAtOnce)
	stalled := &stalledClients{}
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := context.WithValue(r.Context(), arrivalKey{}, time.Now())
		select {
		case admitted <- struct{}{}:
			defer func() { <-admitted }()
		default:
			refuseAsBusy(w)
			return
		}
		select {
		case turns <- struct{}{}:
			stalled.serve(next, w, r.WithContext(ctx), func() { <-turns })
		case <-time.After(maxWait):
			refuseAsBusy(w)
		case <-ctx.Done():
			refuseAsBusy(w)
		}
	}
}

func refuseAsBusy(w http.ResponseWriter) {
	http.Error(w, "too many requests at once; try again", http.StatusServiceUnavailable)
}

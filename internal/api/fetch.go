package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// The routes that answer a [Query].
const (
	MatrixPath    = "/api/v1/matrix"
	DiagnosisPath = "/api/v1/diagnosis"
)

const (
	defaultPort    = "14791"
	statusPath     = "/api/v1/status"
	fetchTimeout   = 10 * time.Second
	fleetTimeout   = time.Minute // the daemon has others to ask
	maxStatusBytes = 32 << 20    // some 80,000 links

	pointAtDaemon = "point --url at the daemon's --web.listen-address"
)

// ErrBadQuestion marks a query that the daemon cannot answer, however often it is asked.
var ErrBadQuestion = errors.New("the daemon says")

// Fetch asks the daemon at address for its status. The address is a URL, or
// HOST[:PORT] for plain HTTP. An error is one line, with a remedy.
func Fetch(ctx context.Context, address string) (Status, error) {
	return fetch[Status](ctx, address, question{"status", statusPath, nil, fetchTimeout, maxStatusBytes})
}

// FetchMatrix is Fetch for what the daemon gathers from the fleet.
func FetchMatrix(ctx context.Context, address string, query Query) (*Snapshot, error) {
	return FetchFleet[*Snapshot](ctx, address, MatrixPath, query)
}

// FetchFleet is Fetch for the answer of a route that takes a query.
func FetchFleet[T any](ctx context.Context, address, path string, query Query) (T, error) {
	return fetch[T](ctx, address, question{"answer", path, query.Values(), fleetTimeout, MaxBytes})
}

type question struct {
	noun, path string
	values     url.Values
	timeout    time.Duration
	maxBytes   int64
}

func fetch[T any](ctx context.Context, address string, q question) (answer T, err error) {
	target, err := routeURL(address, q.path)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	body, err := get(ctx, *target, q)
	if err == nil {
		err = decode(body, &answer)
	}
	if err != nil && !errors.Is(err, ErrBadQuestion) {
		err = fmt.Errorf("no %s from %s: %w", q.noun, target.Redacted(), err)
	}
	return answer, err
}

func decode[T any](body []byte, answer *T) error {
	var dated struct{ Time time.Time } // every answer of a daemon has a time
	if json.Unmarshal(body, &dated) != nil || dated.Time.IsZero() || json.Unmarshal(body, answer) != nil {
		return errors.New("the answer is not rdmaprobed's; " + pointAtDaemon)
	}
	return nil
}

// routeURL also accepts the URL of a daemon's metrics or status, which people often paste.
func routeURL(address, path string) (*url.URL, error) {
	bare := !strings.Contains(address, "://")
	if bare {
		address = "http://" + address
	}
	target, err := url.Parse(address)
	if err != nil || target.Host == "" || (target.Scheme != "http" && target.Scheme != "https") {
		// The address is not repeated: it may hold a password.
		return nil, errors.New("--url is not a daemon's address; give HOST, HOST:PORT or an http:// or https:// URL")
	}
	if bare && target.Port() == "" {
		target.Host = net.JoinHostPort(target.Hostname(), defaultPort)
	}
	prefix := strings.TrimSuffix(target.Path, "/")
	prefix = strings.TrimSuffix(strings.TrimSuffix(prefix, "/metrics"), statusPath)
	target.Path = prefix + path
	return target, nil
}

func get(ctx context.Context, target url.URL, q question) ([]byte, error) {
	if len(q.values) > 0 {
		target.RawQuery = q.values.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	// No proxy: one that is set for the internet cannot reach the nodes.
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, explainFailure(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusUnprocessableEntity {
		return nil, explainRefusal(response.StatusCode)
	}

	body, err := io.ReadAll(io.LimitReader(response.Body, q.maxBytes+1))
	switch {
	case err != nil:
		return nil, explainFailure(err)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%w: %.500s", ErrBadQuestion, format.Clean(strings.TrimSpace(string(body))))
	case int64(len(body)) > q.maxBytes:
		return nil, fmt.Errorf("the answer is larger than %s; %s", format.Size(q.maxBytes), pointAtDaemon)
	}
	return body, nil
}

func explainFailure(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // the rest repeats the URL
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("nothing listens there; start rdmaprobed, or " + pointAtDaemon)
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no answer in time; check that the daemon is running and that no firewall drops its port")
	case untrusted:
		return fmt.Errorf("%s; use the name in the certificate, and set SSL_CERT_FILE to its CA",
			format.Clean(err.Error()))
	default:
		return fmt.Errorf("%s; %s", format.Clean(err.Error()), pointAtDaemon)
	}
}

func explainRefusal(code int) error {
	remedy := pointAtDaemon
	switch code {
	case http.StatusBadRequest:
		remedy = "if the daemon serves TLS, start --url with https://"
	case http.StatusUnauthorized:
		remedy = "put a user from the daemon's --web.config.file in --url, as USER:PASSWORD@HOST"
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		remedy = "try again"
	}
	return fmt.Errorf("the answer is HTTP %d %s; %s", code, http.StatusText(code), remedy)
}

package report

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

	"github.com/rdmaprobed/rdmaprobed/internal/status"
)

const (
	defaultPort    = "14791"
	statusPath     = "/api/v1/status"
	fetchTimeout   = 10 * time.Second
	maxStatusBytes = 32 << 20 // some 80,000 links

	pointAtDaemon = "point --url at the daemon's --web.listen-address"
)

// Fetch asks the daemon at address for its status. The address is a URL, or
// HOST[:PORT] for plain HTTP. An error is one line, with a remedy.
func Fetch(ctx context.Context, address string) (status.Snapshot, error) {
	target, err := statusURL(address)
	if err != nil {
		return status.Snapshot{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	snapshot, err := get(ctx, target)
	if err != nil {
		return status.Snapshot{}, fmt.Errorf("no status from %s: %w", target.Redacted(), err)
	}
	return snapshot, nil
}

// statusURL also takes the URL of a daemon's metrics or status, which is the
// one that people have to hand.
func statusURL(address string) (*url.URL, error) {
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
	target.Path = prefix + statusPath
	return target, nil
}

func get(ctx context.Context, target *url.URL) (status.Snapshot, error) {
	var snapshot status.Snapshot
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return snapshot, err
	}
	// No proxy: one that is set for the internet cannot reach the nodes.
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return snapshot, explainFailure(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return snapshot, explainRefusal(response.StatusCode)
	}

	body, err := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes+1))
	switch {
	case err != nil:
		return snapshot, explainFailure(err)
	case len(body) > maxStatusBytes:
		return snapshot, fmt.Errorf("the answer is larger than %s; %s", Size(maxStatusBytes), pointAtDaemon)
	case json.Unmarshal(body, &snapshot) != nil || snapshot.Time.IsZero():
		return snapshot, errors.New("the answer is not rdmaprobed's; " + pointAtDaemon)
	}
	return snapshot, nil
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
		return fmt.Errorf("%s; use the name in the certificate, and set SSL_CERT_FILE to its CA", Clean(err.Error()))
	default:
		return fmt.Errorf("%s; %s", Clean(err.Error()), pointAtDaemon)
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

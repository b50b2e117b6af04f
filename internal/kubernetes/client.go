package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	callTimeout = time.Minute
	// maxAnswer is room for 10,000 nodes of 50 kB.
	maxAnswer = 512 << 20
)

// Client calls the API server as a pod's service account.
type Client struct {
	http                         *http.Client
	server, namespace, tokenFile string
}

// InPod finds the server in the environment, and the account's files in a directory.
func InPod(accountDir string) (*Client, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set; " +
			"run this in a pod, as the Helm chart does")
	}
	namespace, namespaceErr := os.ReadFile(filepath.Join(accountDir, "namespace"))
	authority, authorityErr := os.ReadFile(filepath.Join(accountDir, "ca.crt"))
	if err := cmp.Or(namespaceErr, authorityErr); err != nil {
		return nil, fmt.Errorf("%w; mount the token of the pod's service account", err)
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(authority) // without one, the first call says that the server is not trusted
	return &Client{
		http:      &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}},
		server:    "https://" + net.JoinHostPort(host, port),
		namespace: strings.TrimSpace(string(namespace)),
		tokenFile: filepath.Join(accountDir, "token"),
	}, nil
}

// call returns the body of a successful answer. A request's body is a merge patch.
func (c *Client) call(ctx context.Context, method, path string, patch []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(patch))
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(c.tokenFile) // the kubelet replaces it every hour
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	if patch != nil {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s: %.500s", method, path, response.Status, body)
	}
	return body, err
}

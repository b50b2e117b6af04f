package api

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func TestFetchReturnsTheDaemonsSnapshot(t *testing.T) {
	want := Status{Node: "gpu001", Time: time.Unix(1e9, 0), Rails: []RailStatus{{Name: "mlx5_0", Up: true}}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); r.URL.Path != statusPath || user != "ops" || password != "secret" {
			t.Errorf("request for %s as %s:%s", r.URL.Path, user, password)
		}
		if err := json.NewEncoder(w).Encode(want); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	got, err := Fetch(t.Context(), "ops:secret@"+server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("snapshot differs (-want +got):\n%s", diff)
	}
}

func TestAddressesAreCompletedToTheStatusURL(t *testing.T) {
	for address, want := range map[string]string{
		"gpu001":                        "http://gpu001:14791",
		"[::1]":                         "http://[::1]:14791",
		"gpu001:80/":                    "http://gpu001:80",
		"http://gpu001:9/metrics":       "http://gpu001:9",
		"http://gpu001:9/api/v1/status": "http://gpu001:9",
		"https://proxy/gpu001":          "https://proxy/gpu001",
	} {
		if got, err := routeURL(address, statusPath); err != nil || got.String() != want+statusPath {
			t.Errorf("routeURL(%q, statusPath) = %v, %v; want %s", address, got, err, want+statusPath)
		}
	}
	for _, address := range []string{"", "ftp://gpu001", "gpu001:port", "two words"} {
		_, err := routeURL(address, statusPath)
		wantOneLine(t, err, "give HOST, HOST:PORT")
	}
}

func wantOneLine(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || format.Clean(err.Error()) != err.Error() ||
		strings.Contains(err.Error(), "secret") {
		t.Errorf("error is %v, want one line with %q and no password", err, part)
	}
}

func TestFetchExplainsAnAnswerThatIsNoStatus(t *testing.T) {
	for _, c := range []struct {
		code       int
		body, want string
	}{
		{http.StatusOK, "<html>\n", "not rdmaprobed's; point --url"},
		{http.StatusOK, `{"status":"success"}`, "not rdmaprobed's; point --url"},
		{http.StatusOK, strings.Repeat(" ", maxStatusBytes+1), "larger than 32 MiB"},
		{http.StatusNotFound, "", "404 Not Found; point --url"},
		{http.StatusFound, "", "302 Found; point --url"},
		{http.StatusUnauthorized, "", "USER:PASSWORD@HOST"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
		}))
		_, err := Fetch(t.Context(), "ops:secret@"+server.Listener.Addr().String())
		wantOneLine(t, err, c.want)
		server.Close()
	}
}

func TestFetchExplainsAFailedConnection(t *testing.T) {
	secure := httptest.NewUnstartedServer(http.NotFoundHandler())
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	_, err := Fetch(t.Context(), secure.Listener.Addr().String())
	wantOneLine(t, err, "start --url with https://")
	_, err = Fetch(t.Context(), secure.URL)
	wantOneLine(t, err, "SSL_CERT_FILE")

	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Fetch(ctx, silent.URL)
	wantOneLine(t, err, "no answer in time")

	silent.Close()
	_, err = Fetch(t.Context(), silent.URL)
	wantOneLine(t, err, "nothing listens there; start rdmaprobed")
}

// Package page is the daemon's page for people: findings, a heat map of the
// fleet, and one link in detail. Its files are embedded, and it asks for nothing
// but its own routes under /ui/. Those change with the page and are no API.
package page

import (
	"embed"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

//go:embed static
var static embed.FS

// policy allows no inline script or style, no markup from strings, and no other origin.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler serves / and everything under /ui/.
func Handler(source api.Source) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, static, "static/page.html")
	})
	mux.HandleFunc("GET /ui/static/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, static, "static/"+r.PathValue("file"))
	})
	mux.HandleFunc("GET /ui/view", func(w http.ResponseWriter, r *http.Request) {
		v, err := look(r.Context(), source, r.URL.Query())
		answer(w, v, err)
	})
	mux.HandleFunc("GET /ui/pair", func(w http.ResponseWriter, r *http.Request) {
		pair, err := source.Pair(r.Context(), r.FormValue("src"), r.FormValue("dst"))
		answer(w, pair, err)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache") // an upgrade must not meet old scripts
		mux.ServeHTTP(w, r)
	})
}

var errBadQuestion = errors.New("bad question")

func answer[T any](w http.ResponseWriter, value T, err error) {
	var body []byte
	if err == nil {
		body, err = json.Marshal(value)
	}
	switch {
	case errors.Is(err, errBadQuestion):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, api.ErrUnknownNode):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // fails only if the client has gone
	}
}

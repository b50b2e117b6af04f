package web

import (
	"embed"
	"net/http"
)

//go:embed static
var static embed.FS

// policy allows no inline script or style, no markup from strings, and no other origin.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Page serves the page for people: findings, a heat map of the fleet, and one node or link
// in detail. The page asks for its own routes under /ui/, which are no API, and for /-/ready.
func Page(fleet Fleet) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, static, "static/page.html")
	})
	mux.HandleFunc("GET /ui/static/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, static, "static/"+r.PathValue("file"))
	})
	mux.Handle("GET /ui/view", jsonHandler(func(r *http.Request) (*pageView, error) {
		return newPageView(r.Context(), fleet, r.URL.Query())
	}, http.StatusNotFound))
	mux.Handle("GET /ui/pair", jsonHandler(func(r *http.Request) (*pairView, error) {
		return newPairView(r.Context(), fleet, r.URL.Query())
	}, http.StatusNotFound))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache") // an upgrade must not meet old scripts
		mux.ServeHTTP(w, r)
	})
}

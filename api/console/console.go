// Package console holds the web console and the API reference. Their files are served from the binary as they are,
// and hold no data: the pages get that from the API, with the user's token.
package console

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-chi/chi/v5"
	swagger "github.com/swaggo/files/v2"
)

//go:embed static
var static embed.FS

const (
	assets = "/console/"

	basePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	// With no trusted types, the browser refuses to parse any string as HTML.
	consolePolicy = basePolicy + "img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
	// Swagger UI renders the Markdown of descriptions, and has its icons in its style sheet.
	referencePolicy = basePolicy + "img-src 'self' data:"
)

// contentTypes is fixed, since package mime would read the machine's own tables.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serves reports whether a URL's path is one of this package's.
func Serves(path string) bool {
	return path == "/" || path == "/docs" || path == "/docs/" || strings.HasPrefix(path, assets)
}

// Mount adds the console at /, the API reference at /docs, and their files under /console/.
func Mount(router chi.Router, notFound http.HandlerFunc) {
	serve := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/docs/" { // the page's links are relative, so that a proxy may add a prefix
			w.Header().Set("Location", "../docs")
			w.WriteHeader(http.StatusMovedPermanently)
		} else if !serveFile(w, r) {
			notFound(w, r)
		}
	}
	for _, pattern := range []string{"/", "/docs", "/docs/", assets + "{file}"} {
		router.Get(pattern, serve)
		router.Head(pattern, serve)
	}
}

func locate(urlPath string) (files fs.FS, name, policy string) {
	switch name = strings.TrimPrefix(urlPath, assets); name {
	case "/":
		return static, "static/index.html", consolePolicy
	case "/docs":
		return static, "static/reference.html", referencePolicy
	case "swagger-ui-bundle.js", "swagger-ui.css":
		return swagger.FS, name, referencePolicy
	default:
		return static, "static/" + name, consolePolicy
	}
}

func serveFile(w http.ResponseWriter, r *http.Request) (found bool) {
	files, name, policy := locate(r.URL.Path)
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return false
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, xxhash.Sum64(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	return true
}

package admin

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

//go:embed dashboard
var dashboardFiles embed.FS

// contentTypes is used instead of package mime, because the system's MIME table
// may be missing or wrong, and browsers reject a module with the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// serveDashboard serves index.html and the static files under dashboard/, which contain no job data.
func serveDashboard(w http.ResponseWriter, r *http.Request, name string) error {
	isPage := name == ""
	if isPage {
		name = "dashboard/index.html"
	}
	content, err := fs.ReadFile(dashboardFiles, name)
	if err != nil {
		return newProblem(http.StatusNotFound, "there is nothing here: an app that mounts the dashboard under a path needs http.StripPrefix")
	}
	if err := requireMethod(w, r, http.MethodGet); err != nil {
		return err
	}
	// The page's links are relative, so its URL must end in a slash. The redirect
	// is relative too, because a proxy may have stripped a path prefix.
	if requestPath, _, _ := strings.Cut(r.RequestURI, "?"); isPage && strings.HasPrefix(requestPath, "/") && !strings.HasSuffix(requestPath, "/") {
		w.Header().Set("Location", "./"+path.Base(requestPath)+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return nil
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // fails only when the client has disconnected
	return nil
}

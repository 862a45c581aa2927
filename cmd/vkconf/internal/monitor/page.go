package monitor

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/fault"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string

	// pageBuild tells an open page that it must load itself afresh, as after an upgrade.
	pageBuild = digest(pageText + pageStyle + pageScript)

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"count": count, "rate": rate, "lag": lag, "known": lag, "age": age, "span": span, "lower": strings.ToLower, "escape": output.Escape,
		"fix": fixAsHTML, "utc": func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"build":  func() string { return pageBuild },
		"style":  func() template.CSS { return template.CSS(pageStyle) },
		"script": func() template.JS { return template.JS(pageScript) },
	}).Parse(pageText))

	contentPolicy = "default-src 'none'; style-src 'sha256-" + digest(pageStyle) + "'; script-src 'sha256-" + digest(pageScript) +
		"'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	p := &page{Server: s, Role: role(s.probe.Standing()), Only: query.Get("microbatch"), All: query.Has("all"), Failure: s.current().failure}
	if last := s.lastRead.Load(); last != nil {
		p.show(last)
	}
	var text bytes.Buffer
	if err := pageTemplate.Execute(&text, p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = text.WriteTo(w) // the reader may have left
}

// fixAsHTML gives a code's next step, with what it has in backquotes as code.
func fixAsHTML(code fault.Code) template.HTML {
	parts := strings.Split(template.HTMLEscapeString(code.Fix()), "`")
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "<code>" + parts[i] + "</code>"
	}
	return template.HTML(strings.Join(parts, ""))
}

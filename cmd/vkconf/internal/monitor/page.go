package monitor

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/schema"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"count": count, "rate": rate, "lag": lag, "span": span, "lower": strings.ToLower, "escape": output.Escape,
		"style": func() template.CSS { return template.CSS(pageStyle) },
	}).Parse(pageText))

	styleDigest   = sha256.Sum256([]byte(pageStyle))
	contentPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleDigest[:]) +
		"'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

const (
	rowsShown, eventsShown, groupsShown = 25, 12, 30
	plotSteps, sparkSteps               = 400, 40
)

// page is what the template shows: everything, or what concerns one microbatch.
type page struct {
	*Server
	Role string
	Now  time.Time
	// Only is the microbatch chosen, if any. All lifts the limit on rows, and Still stops the page from reloading itself.
	Only       string
	All, Still bool

	// Failure, unless nil, is why there is no Status.
	Failure error
	Status  *status
	// Rows are the first of the microbatches chosen. Sum, Chosen and Failing count them all.
	Rows            []microbatch
	Sum             microbatch
	Chosen, Failing int
	Events          []event
	Rejects         []schema.RejectGroup
	// Unread are the microbatches whose rejects could not be read.
	Unread []string

	trail trail
}

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	current, query := s.current(), r.URL.Query()
	p := &page{
		Server: s, Role: role(s.probe.Standing()), Now: time.Now(), Only: query.Get("microbatch"), All: query.Has("all"), Still: query.Has("still"),
		Failure: current.failure, Status: current.status, trail: current.trail,
	}
	if p.Failure == nil {
		p.choose(current)
	}
	var text bytes.Buffer
	if err := pageTemplate.Execute(&text, p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = text.WriteTo(w) // the reader may have left
}

func (p *page) choose(current *sample) {
	var lag int64
	for _, m := range current.status.Microbatches {
		if p.Only != total && m.Name != p.Only {
			continue
		}
		if p.Chosen++; p.All || p.Chosen <= rowsShown {
			p.Rows = append(p.Rows, m)
		}
		p.Sum.Rate += m.Rate
		p.Sum.Loaded += m.Loaded
		p.Sum.Rejected += m.Rejected
		if m.Lag != nil {
			lag += *m.Lag
			p.Sum.Lag = &lag
		}
		if m.Failing() {
			p.Failing++
		}
		if current.rejects[m.Name].failure != nil {
			p.Unread = append(p.Unread, m.Name)
		}
		p.Rejects = append(p.Rejects, current.rejects[m.Name].groups...)
	}
	slices.SortFunc(p.Rejects, largestFirst)
	p.Rejects = p.Rejects[:min(len(p.Rejects), groupsShown)]
	for _, e := range current.events {
		if len(p.Events) < eventsShown && (p.Only == total || e.Microbatch == p.Only) {
			p.Events = append(p.Events, e)
		}
	}
}

func rateOf(p point) float64 { return p.rate }
func lagOf(p point) float64  { return p.lag }

func (p *page) RatePlot() plot             { return p.trail.plot(p.Only, plotSteps, rateOf) }
func (p *page) LagPlot() plot              { return p.trail.plot(p.Only, plotSteps, lagOf) }
func (p *page) RateSpark(name string) plot { return p.trail.plot(name, sparkSteps, rateOf) }
func (p *page) LagSpark(name string) plot  { return p.trail.plot(name, sparkSteps, lagOf) }
func (*page) RejectsGrouped() int          { return rejectsGrouped }

//go:build apache

package monitor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

const examples = "../../../../examples/monitoring/"

func TestAlertsFireAsTheirTestsSay(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"check", "config", examples + "prometheus.yml"}, {"test", "rules", examples + "alerts_test.yml"}} {
		if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}

// causeEveryAlert makes a microbatch or an export for each kind of trouble. It returns what each alert must then name.
func (r *rig) causeEveryAlert() map[string]string {
	r.t.Helper()
	sendOld(r.pipeline("halted", "gone", 1), 0, 5)
	r.pipeline("retrying", "refusing", 1).Send(0, `{"id":1}`)
	r.failEveryRow("refusing")
	r.pipeline("flooded", "flooded", 1).Send(0, slices.Repeat([]string{"{"}, 20)...)
	r.pipeline("rising", "rising", 1).Send(0, slices.Repeat([]string{`{"id":1}`, `{"id":0}`, `{"id":1}`}, 20)...)
	renamed := r.pipeline("renamed", "renamed", 1)
	renamed.Send(0, slices.Concat(slices.Repeat([]string{`{"id":1,"note":"a"}`}, 100), slices.Repeat([]string{`{"id":1,"remark":"a"}`}, 100))...)
	silent := sandboxtest.NewProxy(r.t, "")
	r.Exec(fmt.Sprintf(`CREATE TABLE later (id int); CREATE TABLE nightly (id int);
		SELECT create_pipeline('waiting', hosts, '%s', 'later', after => '{halted}') FROM stream_clusters;
		SELECT create_pipeline('unmeasured', '%s', 'nightly', 'nightly', cron => '0 0 29 2 *');
		SELECT create_mirror('mirror', '%[2]s', 'shop', '{"enabled": false}');
		INSERT INTO stream_mirror_state SELECT id, 7, 100, 1500000, 0, '' FROM stream_microbatches WHERE microbatch = 'mirror';
		DROP TABLE gone`, renamed.Name, silent.Address))
	r.addExport("stuck", "outbox")
	r.Exec("INSERT INTO outbox (topic, value) VALUES ('not a topic', 'x')")
	return map[string]string{
		"VkconfHalted": "halted", "VkconfFailing": "retrying", "VkconfWaiting": "waiting", "VkconfStale": "halted", "VkconfLagUnknown": "unmeasured",
		"VkconfRejectingEverything": "flooded", "VkconfRejectsRising": "rising", "VkconfRejectsOpen": "rising", "VkconfFieldVanished": "note",
		"VkconfExportFailing": "stuck", "VkconfExportStale": "stuck",
	}
}

type prometheus struct {
	*servers.Prometheus
	t *testing.T
}

// scrape starts Prometheus on the example's config, but with another target and a faster pace.
func scrape(t *testing.T, target string) prometheus {
	t.Helper()
	config, err := os.ReadFile(examples + "prometheus.yml")
	must(t, err)
	rules, err := filepath.Abs(examples + "alerts.yml")
	must(t, err)
	server, err := servers.StartPrometheus(t.Context(), strings.NewReplacer(
		"localhost:8080", target, "alerts.yml", fmt.Sprintf("%q", rules), "15s", "2s").Replace(string(config)))
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return prometheus{server, t}
}

// await waits until a query returns data, with that label value in it unless it is "".
func (p prometheus) await(query, value string) {
	p.t.Helper()
	sandboxtest.Await(p.t, func() error {
		var data struct {
			Result []struct{ Metric map[string]string }
		}
		err := p.Ask(p.t.Context(), "query", url.Values{"query": {query}}, &data)
		for _, series := range data.Result {
			if value == "" || strings.Contains(fmt.Sprint(series.Metric), ":"+value) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("%s\ngives %v, and no %q", query, data.Result, value))
	})
}

// rules returns the query of each alert, as Prometheus has loaded it.
func (p prometheus) rules() map[string]string {
	p.t.Helper()
	var data struct {
		Groups []struct {
			Rules []struct {
				Name, Query string
				Annotations struct{ Description string }
			}
		}
	}
	must(p.t, p.Ask(p.t.Context(), "rules", nil, &data))
	manual, err := os.ReadFile("../../../../docs/alerts.md")
	must(p.t, err)
	queries := map[string]string{}
	for _, rule := range data.Groups[0].Rules {
		if queries[rule.Name] = rule.Query; rule.Annotations.Description == "" || !strings.Contains(string(manual), "`"+rule.Name+"`") {
			p.t.Errorf("%s lacks a description, or a row in docs/alerts.md", rule.Name)
		}
	}
	return queries
}

var labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)

// dashboardQueries returns those of the panels and of the variables, filled in as Grafana does.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	text, err := os.ReadFile(examples + "dashboard.json")
	must(t, err)
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(text, &dashboard))
	fill := strings.NewReplacer("$job", "vkconf", "$microbatch", ".*", "$__rate_interval", "5m", " or vector(0)", "").Replace
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, fill(target.Expr))
		}
	}
	if all := strings.Count(string(text), `"expr"`); all == 0 || len(queries) != all {
		t.Fatalf("found %d of the dashboard's %d queries", len(queries), all)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			// This keeps the series that have the label.
			queries = append(queries, labelValues.ReplaceAllString(fill(variable.Query), `$1 unless on ($2) vector(0)`))
		}
	}
	return queries
}

func TestEveryAlertAndPanelGetsData(t *testing.T) {
	r := newRig(t)
	named := r.causeEveryAlert()
	database, through := r.Proxy()
	r.url = through
	in := r.launch(false)
	front := sandboxtest.NewProxy(t, in.host())
	p := scrape(t, front.Address)

	r.Await("SELECT mark_at IS NOT NULL FROM stream_measured_exports", "t")
	r.Exec("UPDATE stream_measured_exports SET mark_at = mark_at - interval '1 hour'")
	rules := p.rules()
	for name, query := range rules {
		if named[name] != "" {
			p.await(query, named[name])
		} else if name != "VkconfNoLeader" && name != "VkconfDown" {
			t.Errorf("nothing here causes %s", name)
		}
	}
	for _, query := range dashboardQueries(t) {
		p.await(query, "")
	}
	p.await("absent("+rules["VkconfNoLeader"]+") and absent("+rules["VkconfDown"]+")", "")

	database.Redirect("")
	database.Cut()
	p.await(rules["VkconfNoLeader"], "vkconf")
	front.Redirect("")
	front.Cut()
	p.await(rules["VkconfDown"], "vkconf")
	database.Redirect(r.Conn.PgConn().Conn().RemoteAddr().String())
}

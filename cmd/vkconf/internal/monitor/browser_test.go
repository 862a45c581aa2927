//go:build apache

package monitor_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

type browser struct {
	*servers.Chromium
	t *testing.T
}

// open shows a page in a window of that size, and waits until its script has run.
func (b browser) open(address string, width, height int) {
	b.t.Helper()
	b.value("window.former = true")
	b.resize(width, height)
	must(b.t, b.Call("Page.navigate", servers.Params{"url": address}, nil))
	b.await(`!window.former && document.readyState == "complete" && !document.getElementById("pause").hidden`, "true")
}

func (b browser) resize(width, height int) {
	b.t.Helper()
	must(b.t, b.Call("Emulation.setDeviceMetricsOverride", servers.Params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil))
}

func (b browser) value(expression string) string {
	b.t.Helper()
	value, err := b.Evaluate(expression)
	must(b.t, err)
	return value
}

func (b browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.value(expression); got != want {
		b.t.Errorf("%s\ngot  %s\nwant %s", expression, got, want)
	}
}

// await waits until an expression's value holds all the parts.
func (b browser) await(expression string, parts ...string) {
	b.t.Helper()
	sandboxtest.Await(b.t, func() error {
		value, err := b.Evaluate(expression)
		if err != nil {
			return err
		}
		return holds(value, parts...)
	})
}

func (in *instance) host() string { return strings.Trim(strings.TrimPrefix(in.page, "http:"), "/") }

const (
	longName = "warehouse_inventory_adjustments_eu_central_v2_x"
	// look is the notice, whether the figures have lost their color, the title, and the line of health.
	look = `[document.getElementById("notice").innerText, getComputedStyle(document.getElementById("health")).filter, document.title,
		document.querySelector("#health h2").innerText].join("|")`
	// outside lists the elements that reach past the side of the window, or whose text overflows them.
	outside = `[...document.querySelectorAll("header *, main *")].filter(e => !e.closest("thead, svg") &&
		(e.getBoundingClientRect().right > innerWidth || e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 2)).map(e => e.outerHTML.slice(0, 80))`
	// faint lists the text whose contrast with its card or the page is under WCAG's 4.5.
	faint = `(() => {
		const light = color => color.match(/\d+/g).slice(0, 3).map(c => ((c / 255 + .055) / 1.055) ** 2.4).reduce((sum, c, i) => sum + c * [.2126, .7152, .0722][i], .05);
		return [...document.querySelectorAll("header *, main *")].filter(e => {
			const ratio = light(getComputedStyle(e).color) / light(getComputedStyle(e.closest("section, body")).backgroundColor);
			return !(Math.max(ratio, 1 / ratio) >= 4.5);
		}).map(e => e.outerHTML.slice(0, 80));
	})()`
)

func TestThePageInABrowser(t *testing.T) {
	r := newRig(t)
	r.addPaused(37)
	r.pipeline(longName, "gone", 2).Send(0, `{"id":1}`)
	r.Exec("DROP TABLE gone")
	orders := r.pipeline("orders", "orders", 1)
	const markup = `"><u>name</u>`
	r.pipeline(markup, `"</td><img src=x onerror=alert(1)>"`, 1).Send(0,
		`{"id":0,"note":"\"><script>document.title='data'</script>"}`, `{"id":1,"<s>field</s>":1}`)
	in := r.launch(true)
	// The proxy keeps the page's address through a restart.
	proxy := sandboxtest.NewProxy(t, in.host())
	page := "http://" + proxy.Address + "/"

	chromium, err := servers.StartChromium(t.Context())
	must(t, err)
	t.Cleanup(chromium.Stop)
	step := func(name string, test func(*testing.T, browser)) {
		t.Run(name, func(t *testing.T) { test(t, browser{chromium, t}) })
	}

	step("markup stays text", func(_ *testing.T, b browser) {
		b.open(page+"?microbatch="+url.QueryEscape(markup), 1280, 800)
		b.await("document.body.innerText", markup, `<script>document.title='data'</script>`, `takes the field "<s>field</s>"`, "</td><img src=x onerror=alert(1)>")
		b.expect(`document.querySelectorAll("u, s, img, link, main script, [src]").length`, "0")
	})

	step("a phone shows the trouble on its first screen", func(_ *testing.T, b browser) {
		b.open(page, 390, 664)
		b.await(`document.querySelector("#health").innerText`, "1 failing", "halted", longName, "does not exist")
		b.await(`document.querySelector("#health li").getBoundingClientRect().bottom < innerHeight`, "true")
	})

	step("all is readable at any width, light or dark", func(t *testing.T, b browser) {
		for _, query := range []string{"?all", "?microbatch=" + longName} {
			b.open(page+query, 390, 664)
			for width, scheme := range map[int]string{320: "light", 390: "dark", 1040: "light", 1280: "dark"} {
				b.resize(width, 800)
				must(t, b.Call("Emulation.setEmulatedMedia", servers.Params{"features": []servers.Params{{"name": "prefers-color-scheme", "value": scheme}}}, nil))
				b.await(`[innerWidth, matchMedia("(prefers-color-scheme: `+scheme+`)").matches]`, fmt.Sprint(width, ",true"))
				b.await(`"found: [" + `+outside+`.concat(`+faint+`) + "]"`, "found: []")
			}
		}
	})

	step("an update keeps the focus, the selection and the scrolling", func(t *testing.T, b browser) {
		b.open(page+"?all", 1280, 500)
		b.await(`document.querySelector("#rejects").innerText`, "check_violation")
		b.value(`window.link = document.querySelector('tr[data-key="orders"] a'), link.focus(), getSelection().selectAllChildren(link)`)
		orders.Send(0, `{"id":1}`, `{"id":2}`)
		b.await(`link.closest("tr").querySelector("[data-label=Loaded]").innerText`, "2")
		// Its row now moves to the top.
		r.For(t).Exec("DROP TABLE orders")
		orders.Send(0, `{"id":3}`)
		b.await(`link.closest("tr").rowIndex == 1 && link.closest("tr").innerText`, "halted")
		b.expect(`[document.activeElement == link, getSelection(), scrollY > 0]`, "true,orders,true")
	})

	step("the last figures stay, marked as stale, until it answers again", func(_ *testing.T, b browser) {
		stale := []string{"vkconf is not answering", "The figures below are from 20", "|grayscale(1)|Stale · ", "failing"}
		live := []string{"|none|2 failing"}
		b.await(look, live...)
		resume := proxy.Stall()
		func() {
			defer resume()
			b.await(look, stale...)
		}()
		b.await(look, live...)

		proxy.Redirect("")
		in.stop()
		b.await(look, stale...)
		restarted := r.launch(true)
		restarted.await("", "2 failing")
		proxy.Redirect(restarted.host())
		b.await(look, live...)
		b.expect(`link.isConnected`, "true") // it has not been reloaded

		b.value(`document.getElementById("pause").click()`)
		b.await(look, "Updates are paused", "|grayscale(1)|")
		b.value(`document.getElementById("pause").click()`)
		b.await(look, live...)
	})

	for _, problem := range chromium.Problems {
		t.Error(problem)
	}
}

//go:build apache

package monitor_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// browse returns the page as Chromium has parsed it, and what Chromium logged.
func browse(t *testing.T, url string) (dom, log string) {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--enable-logging=stderr",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it has none for root
	}
	var stderr strings.Builder
	chromium := exec.CommandContext(t.Context(), "chromium", append(args, "--dump-dom", url)...)
	chromium.Stderr = &stderr
	out, err := chromium.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out), stderr.String()
}

func TestMarkupStaysTextInABrowser(t *testing.T) {
	r := newRig(t)
	r.pipeline(`"><u>name</u>`, "t", 1).Send(0, `{"id":0,"note":"\"><script>document.title='data'</script>"}`, `{"id":1,"<s>field</s>":1}`)
	const target = `"</td><img src=x onerror=alert(1)>"` // the error names it
	r.pipeline("failing", target, 1).Send(0, `{"id":1}`)
	r.failEveryRow(target)
	in := r.launch(true)
	in.await("", "document.title", "onerror", "takes the field", `class="remark retrying"`, `<path class="line" d="M`)

	// In the parsed page's text, as Chromium writes it out, a < is escaped; that of an element is not.
	dom, log := browse(t, in.page+"?still")
	must(t, holds(dom,
		`>"&gt;&lt;u&gt;name&lt;/u&gt;</a>`,
		`<samp>{"id":0,"note":"\"&gt;&lt;script&gt;document.title='data'&lt;/script&gt;"}</samp>`,
		`takes the field "&lt;s&gt;field&lt;/s&gt;"`,
		`&lt;/td&gt;&lt;img src=x onerror=alert(1)&gt;`,
		`<title>1 failing · stream_config · vkconf</title>`, "<svg"))
	expectNone(t, attributeValues.ReplaceAllString(dom, ""), "<u>", "<s>", "<script", "<img", "<link", "src=\"")
	expectNone(t, log, ":CONSOLE") // where it would tell of a style that the policy refuses, or of a bad path
}

// attributeValues are left out of the search for elements, since an older Chromium does not escape a < in them.
var attributeValues = regexp.MustCompile(`title="[^"]*"`)

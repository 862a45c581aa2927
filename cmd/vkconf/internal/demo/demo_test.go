package demo_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/demo"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestAKeptDemoHasALivePage(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	outcome := make(chan error, 1)
	go func() {
		defer stdout.Close()
		outcome <- demo.Run(ctx, demo.Options{Orders: 40, Keep: true, Stdout: stdout, Stderr: t.Output()})
	}()
	defer func() {
		stop()
		if err := <-outcome; err != nil {
			t.Error(err)
		}
	}()

	var page string
	for lines, found := bufio.NewScanner(printed), false; !found; {
		if !lines.Scan() {
			t.Fatal("it printed no address")
		}
		_, page, found = strings.Cut(lines.Text(), "Status page: ")
	}
	go func() { _, _ = io.Copy(io.Discard, printed) }()

	// Of the first 40 orders 37 load, so any more have trickled in.
	trickled := regexp.MustCompile(`vkconf_rows_loaded_total\{microbatch="orders_avro"\} ([4-9]\d|\d{3,})\n`)
	sandboxtest.Await(t, func() error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, page+"metrics", nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !trickled.Match(body) {
			return fmt.Errorf("no new orders in:\n%s", body)
		}
		return nil
	})
}

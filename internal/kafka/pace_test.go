package kafka

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

func clientWith(t *testing.T, address string, written given) *Client {
	t.Helper()
	settings, err := conf.Read(written)
	must(t, err)
	client, err := New([]string{address}, settings)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestLoginsArePaced(t *testing.T) {
	p, now := &pace{interval: firstInterval}, time.Now()
	inOneSecond := func(burst int) (admitted int) {
		for end := now.Add(time.Second); now.Before(end); now = now.Add(time.Millisecond) {
			for p.admit(now, burst) {
				admitted++
			}
		}
		return admitted
	}
	if n := inOneSecond(fetchBurst); n < 20 || n > 30 {
		t.Errorf("%d logins in the first second", n)
	}
	if !p.admit(now, controlBurst) {
		t.Error("fetches left no room for a heartbeat")
	}
	for range 10 {
		if n := inOneSecond(fetchBurst); n >= 100 {
			t.Errorf("%d logins in a second", n)
		}
	}
	p.slowDown(now)
	for range 3 {
		if n := inOneSecond(controlBurst); n == 0 || n > 4 {
			t.Errorf("%d logins in a second after a refusal", n)
		}
	}
}

func TestRequestsThatWaitShareConnections(t *testing.T) {
	var logins atomic.Int32
	address := standIn(t, func([]byte, *kmsg.SASLAuthenticateResponse) { logins.Add(1) })
	client := clientWith(t, address, alice("PLAIN", "a"))
	client.dialer.paces[address] = &pace{interval: time.Hour}
	var requests sync.WaitGroup
	for range 30 {
		requests.Go(func() {
			if _, err := client.Send(t.Context(), address, kmsg.NewPtrMetadataRequest()); err != nil {
				t.Error(err)
			}
		})
	}
	if requests.Wait(); logins.Load() > controlBurst {
		t.Errorf("%d logins", logins.Load())
	}
}

func TestTooManyConnectsIsTransient(t *testing.T) {
	t.Parallel()
	var refusing atomic.Int32
	address := standIn(t, func(_ []byte, response *kmsg.SASLAuthenticateResponse) {
		if refusing.Add(-1) >= 0 {
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[a1b2]: Too many connects")
		}
	})
	refusing.Store(1)
	_, err := clientWith(t, address, alice("PLAIN", "a")).Metadata(t.Context(), nil)
	must(t, err)

	refusing.Store(1000)
	_, err = clientWith(t, address, alice("PLAIN", "a")).dialer.dial(t.Context(), address, controlBurst)
	expectError(t, classify(err), fault.Transient, "limits the rate of new connections")
}

func TestEachConnectionReadsThePasswordAgain(t *testing.T) {
	var sent atomic.Value
	address := standIn(t, func(message []byte, _ *kmsg.SASLAuthenticateResponse) { sent.Store(string(message)) })
	client := clientWith(t, address, alice("PLAIN", "first"))
	elsewhere := alice("PLAIN", "for another cluster")
	elsewhere[conf.Bootstrap] = "other:9092"
	for _, step := range []struct {
		written given
		err     error
		want    string
	}{
		{alice("PLAIN", "second"), nil, "second"},
		{nil, errors.New("the file is missing"), "second"},
		{alice("PLAIN", ""), nil, "second"},
		{elsewhere, nil, "second"},
		{alice("PLAIN", "third"), nil, "third"},
	} {
		client.Reread(func() (conf.Settings, error) {
			settings, _ := conf.Read(step.written)
			return settings, step.err
		})
		conn, err := client.dialForKgo(t.Context(), "tcp", address)
		must(t, err)
		must(t, conn.Close())
		if got := sent.Load().(string); !strings.HasSuffix(got, "\x00"+step.want) {
			t.Errorf("sent %q, want %s", got, step.want)
		}
	}
}

func TestRequestTimeout(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, kfake.NumBrokers(1))
	address, answer := cluster.ListenAddrs()[0], make(chan struct{})
	defer close(answer)
	cluster.ControlKey(kmsg.FindCoordinator.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.SleepControl(func() { <-answer })
		return nil, nil, false
	})
	_, err := clientWith(t, address, given{conf.RequestTimeout: "100"}).Send(t.Context(), address, kmsg.NewPtrFindCoordinatorRequest())
	expectError(t, err, fault.Transient, "no answer for 100ms (request.timeout.ms)")

	for timestamp, want := range map[int64]time.Duration{0: time.Minute, MaxTimestamp: time.Minute, -1: 0, -2: 0} {
		request := &kmsg.ListOffsetsRequest{TimeoutMillis: 60_000, Topics: []kmsg.ListOffsetsRequestTopic{
			{Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
		}}
		if got := pollTime(request); got != want {
			t.Errorf("a look-up of %d may take %v more, want %v", timestamp, got, want)
		}
	}
}

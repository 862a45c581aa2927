package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/goleak"

	"github.com/vkconf/vkconf/internal/fault"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newClient(t *testing.T, brokers ...string) *Client {
	t.Helper()
	client, err := New(brokers, nil)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func newCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(options...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// listen serves each connection in a goroutine until the test ends. Without serve, the port is closed.
func listen(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	if serve == nil {
		must(t, listener.Close())
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func expectError(t *testing.T, err error, class fault.Class, phrases ...string) {
	t.Helper()
	if err == nil || fault.Of(err) != class {
		t.Fatalf("got %v of class %d, want class %d", err, fault.Of(err), class)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"kafka": "kafka:9092", "kafka:19092": "kafka:19092", "::1": "[::1]:9092", "[::1]": "[::1]:9092", "[::1]:7": "[::1]:7",
	} {
		if got, err := parseAddresses([]string{" " + text, ""}); err != nil || len(got) != 1 || got[0] != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", ":9092", "a:", "a:0", "a:65536", "a:b", "a,b", "a:1;b:2", "PLAINTEXT://a:9092", "me:secret@a:9092"} {
		if got, err := parseAddresses([]string{text}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestCodesAreClassed(t *testing.T) {
	must(t, Code(0))
	for err, class := range map[*kerr.Error]fault.Class{
		kerr.NotLeaderForPartition: fault.Transient, kerr.FencedLeaderEpoch: fault.Transient, kerr.CoordinatorLoadInProgress: fault.Transient,
		kerr.TopicAuthorizationFailed: fault.Config, kerr.UnknownTopicOrPartition: fault.Config, kerr.UnsupportedVersion: fault.Config,
	} {
		expectError(t, Code(err.Code), class, err.Message)
	}
}

func TestUnreachableClusterNamesEachAddress(t *testing.T) {
	closed, rude := listen(t, nil), listen(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 100)) })
	_, err := newClient(t, closed, rude).Metadata(t.Context(), nil)
	expectError(t, err, fault.Transient, closed+" (connection refused)", rude+" (it closed the connection")
}

func TestWebServerIsNotTakenForKafka(t *testing.T) {
	address := listen(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 100))
		answer := httptest.NewRecorder()
		answer.WriteHeader(http.StatusBadRequest)
		_ = answer.Result().Write(conn)
	})
	_, err := newClient(t, address).Metadata(t.Context(), nil)
	expectError(t, err, fault.Config, address, "Kafka listener")
}

func TestDeadSeedsDoNotMatter(t *testing.T) {
	cluster := newCluster(t, kfake.NumBrokers(2))
	silent := listen(t, func(net.Conn) { <-t.Context().Done() })
	client := newClient(t, silent, listen(t, nil), cluster.ListenAddrs()[0])
	metadata, err := client.Metadata(t.Context(), nil)
	must(t, err)
	if len(metadata.Brokers) != 2 {
		t.Fatalf("got %v", metadata.Brokers)
	}

	// Nor does the only live one, once it has told of the others.
	must(t, cluster.RemoveNode(0))
	client.PreferAnotherBroker()
	metadata, err = client.Metadata(t.Context(), nil)
	must(t, err)
	if len(metadata.Brokers) != 1 || client.contact != cluster.ListenAddrs()[0] {
		t.Errorf("got %v from %s", metadata.Brokers, client.contact)
	}
}

func TestOldBrokerIsRefusedClearly(t *testing.T) {
	cluster := newCluster(t, kfake.NumBrokers(1), kfake.MaxVersions(kversion.V0_10_2()))
	_, err := newClient(t, cluster.ListenAddrs()...).Metadata(t.Context(), nil)
	expectError(t, err, fault.Config, "Metadata requests in versions 0 to 2", "upgrade the broker")
}

// scripted is a broker that greets properly, and then answers DescribeGroups with the given bytes.
func scripted(t *testing.T, answer func(correlation []byte) []byte) string {
	return listen(t, func(conn net.Conn) {
		for {
			var size uint32
			if binary.Read(conn, binary.BigEndian, &size) != nil {
				return
			}
			request := make([]byte, size)
			if _, err := io.ReadFull(conn, request); err != nil {
				return
			}
			key, correlation := kmsg.Key(binary.BigEndian.Uint16(request)), request[4:8:8]
			if key == kmsg.DescribeGroups {
				_, _ = conn.Write(answer(correlation))
			}
			if key != kmsg.ApiVersions {
				return
			}
			versions := kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.DescribeGroups.Int16()}}}
			_, _ = conn.Write(framed(versions.AppendTo(correlation)))
		}
	})
}

func framed(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestBadAnswersAreErrors(t *testing.T) {
	for want, answer := range map[string]func([]byte) []byte{
		"the answer to request 99": func([]byte) []byte { return framed([]byte{0, 0, 0, 99, 0, 0, 0, 0}) },
		"and the limit is":         func(id []byte) []byte { return append([]byte{0x7f, 0, 0, 0}, id...) },
		"answer of -4 bytes":       func(id []byte) []byte { return append([]byte{0, 0, 0, 0}, id...) },
		"in the middle":            func(id []byte) []byte { return framed(append(id, 0, 0, 0, 0))[:10] },
		"answer is malformed":      func(id []byte) []byte { return framed(append(id, 0x7f, 0, 0, 0)) },
		"connection was closed":    func([]byte) []byte { return nil },
	} {
		t.Run(want, func(t *testing.T) {
			address := scripted(t, answer)
			_, err := newClient(t, address).Send(t.Context(), address, kmsg.NewPtrDescribeGroupsRequest())
			expectError(t, err, fault.Transient, address, want)
		})
	}
}

func TestClosedConnectionIsRoutine(t *testing.T) {
	address := scripted(t, func(id []byte) []byte { return framed(append(id, 0, 0, 0, 0)) }) // it hangs up after each
	client := newClient(t, address)
	for range 5 {
		_, err := client.Send(t.Context(), address, kmsg.NewPtrDescribeGroupsRequest())
		must(t, err)
	}
}

func TestRequestEndsWithItsContextOrItsClient(t *testing.T) {
	for want, end := range map[error]func(*Client, context.CancelFunc){
		context.Canceled: func(_ *Client, cancel context.CancelFunc) { cancel() },
		ErrClosed:        func(client *Client, _ context.CancelFunc) { client.Close() },
	} {
		asked := make(chan struct{})
		address := scripted(t, func([]byte) []byte {
			close(asked)
			<-t.Context().Done()
			return nil
		})
		client := newClient(t, address)
		ctx, cancel := context.WithCancel(t.Context())
		var ending sync.WaitGroup
		ending.Go(func() {
			<-asked
			end(client, cancel)
		})
		if _, err := client.Send(ctx, address, kmsg.NewPtrDescribeGroupsRequest()); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		ending.Wait()
		cancel()
	}
}

func TestBrokerErrorsHaveStableCodes(t *testing.T) {
	for err, want := range map[*kerr.Error]fault.Code{
		kerr.UnknownTopicOrPartition: fault.MissingTopic, kerr.NotLeaderForPartition: fault.KafkaUnavailable,
		kerr.GroupAuthorizationFailed: fault.KafkaAccessDenied, kerr.InvalidRequest: fault.KafkaError,
	} {
		if own, fromKgo := fault.CodeOf(Code(err.Code)), fault.CodeOf(Classify(err)); own != want || fromKgo != want {
			t.Errorf("%s has the codes %s and %s, want %s", err.Message, own, fromKgo, want)
		}
	}
}

package kafkatool_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/consume"
	"github.com/vkconf/vkconf/internal/kafka/producer"
	"github.com/vkconf/vkconf/test/certtest"
	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const (
	onlyEarlier   = "delivered: all lines before it, and no others"
	batchMessages = 50_000
	// maxReadAhead is one batch, and the input that is buffered behind it.
	maxReadAhead = 4<<20 + 66*64<<10
)

func TestLinesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("long", 200_000)
	for _, c := range []struct{ input, want string }{
		{"a\nb", "a|b|"},
		{"\ufeffa\r\n\r\nb\rc\r\n", "a||b\rc|"},
		{"\n\xff\x00\n", "|\xff\x00|"},
		{"", ""},
		{"a\n" + long + "\r\nb\n", "a|" + long + "|b|"},
	} {
		topic := sandboxtest.NewTopic(t, 1)
		must(t, newTool(t).produce(c.input, to(topic.Name)))
		must(t, newTool(t).Produce(t.Context(), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(c.input))), to(topic.Name)))
		expectText(t, valuesOf(topic.Records()), c.want+c.want)
	}
}

// endless repeats a text, and counts the bytes.
type endless struct {
	text string
	read atomic.Int64
}

func (e *endless) Read(b []byte) (int, error) {
	n := copy(b, strings.Repeat(e.text, len(b)/len(e.text)))
	e.read.Add(int64(n))
	return n, nil
}

func TestAFailureAccountsForEveryLine(t *testing.T) {
	t.Parallel()
	for phrase, c := range map[string]struct {
		input io.Reader
		want  string
	}{
		"line 1: the input is UTF-16":                           {strings.NewReader("\xff\xfea\x00\n\x00"), ""},
		"line 3: it is longer than the limit of 64":             {io.MultiReader(strings.NewReader("a\nb\n"), &endless{text: "x"}), "a|b|"},
		"line 3: the disk failed\n  " + onlyEarlier:             {io.MultiReader(strings.NewReader("a\nb\nhalf"), iotest.ErrReader(errors.New("the disk failed"))), "a|b|"},
		"raise the topic's max.message.bytes\n  " + onlyEarlier: {strings.NewReader("a\nb\n" + strings.Repeat("x", 2<<20) + "\nc\n"), "a|b|"},
		"delivered: lines 1 to 6, except 2-3, 5":                {strings.NewReader(fmt.Sprintf("a\n%[1]s\n%[1]s\nb\n%[1]s\nc\n", strings.Repeat("x", 2000))), "a|b|c|"},
	} {
		topic, k := sandboxtest.NewTopic(t, 1, "max.message.bytes=1000"), newTool(t)
		expectError(t, k.Produce(t.Context(), c.input, to(topic.Name)), phrase)
		expectText(t, valuesOf(topic.Records()), c.want)
		k.notes.await(t, fmt.Sprint("Delivered ", strings.Count(c.want, "|"), " messages"))
	}
}

func TestTypedLinesGoAtOnce(t *testing.T) {
	t.Parallel()
	topic, reading := sandboxtest.NewTopic(t, 1), newTool(t)
	reading.follow(topic.Name, "")
	in, keyboard := io.Pipe()
	defer in.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	ended, k := make(chan error), newTool(t)
	go func() { ended <- k.Produce(ctx, in, to(topic.Name)) }()
	for typed, want := range []string{"one\n", "one\ntwo\n"} {
		fmt.Fprint(keyboard, []string{"one\ntw", "o\nthr"}[typed])
		reading.out.await(t, want)
	}
	interrupt()
	expectError(t, <-ended, "line 3: interrupted", onlyEarlier)
}

func TestInputWaitsForKafka(t *testing.T) {
	t.Parallel()
	cluster, input := ownCluster(t), &endless{text: "fifteen bytes..\n"}
	ctx, interrupt := context.WithCancel(t.Context())
	var received, ahead atomic.Int64
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		var batch kmsg.RecordBatch
		_ = batch.ReadFrom(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records)
		total := received.Add(int64(batch.NumRecords) * int64(len(input.text)))
		if ahead.Store(max(ahead.Load(), input.read.Load()-total)); total > 20<<20 {
			interrupt()
		}
		return nil, nil, false
	})
	k := connect(t, cluster.ListenAddrs(), nil)
	expectError(t, k.Produce(ctx, input, to("t")), "interrupted")
	k.notes.await(t, fmt.Sprint("Delivered ", received.Load()/int64(len(input.text)), " messages"))
	if ahead.Load() > maxReadAhead {
		t.Errorf("it read %d bytes ahead of the broker", ahead.Load())
	}
}

func TestALostReplyMakesADuplicateOnlyUnderAcksOne(t *testing.T) {
	t.Parallel()
	want := map[int16]string{-1: "first|second|third|", 1: "first|second|third|second|third|"}
	for acks, option := range map[int16]producer.Acks{-1: producer.AcksAll, 1: producer.AcksLeader} {
		cluster, proxy, _ := proxiedCluster(t)
		var sent atomic.Int32
		cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			if request.(*kmsg.ProduceRequest).Acks == acks {
				sent.Add(1)
			}
			return nil, nil, false
		})
		trap, ended, k, p := faultproxy.NewTrap("second"), make(chan error), connect(t, []string{proxy.Address}, nil), to("t")
		proxy.Set(trap)
		p.Acks = option
		go func() { ended <- k.produce("first\nsecond\nthird\n", p) }()
		link, err := trap.Await(t.Context())
		must(t, err)
		must(t, link.LoseReply(t.Context()))
		link.Cut()
		must(t, <-ended)
		expectText(t, valuesOf(sandboxtest.Records(t, "t", kgo.SeedBrokers(proxy.Address))), want[acks])
		if sent.Load() != 3 {
			t.Errorf("got %d requests with acks=%d, want two batches and a repeat", sent.Load(), acks)
		}
	}
}

func TestAcksZeroIsSentAsZero(t *testing.T) {
	t.Parallel()
	cluster, p, asked := ownCluster(t), to("t"), make(chan int16, 2)
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked <- request.(*kmsg.ProduceRequest).Acks
		return nil, nil, false
	})
	k := connect(t, cluster.ListenAddrs(), nil)
	p.Acks = producer.AcksNone
	must(t, k.produce("a\nb\n", p))
	k.notes.await(t, "Sent 2 messages")
	for range 2 { // the first line goes alone
		if acks := <-asked; acks != 0 {
			t.Errorf("got acks=%d", acks)
		}
	}
}

func TestAcksZeroKeepsTheOrder(t *testing.T) {
	t.Parallel()
	topic, k := sandboxtest.NewTopic(t, 1), newTool(t)
	var lines strings.Builder
	for i := range 3 * batchMessages {
		fmt.Fprintln(&lines, i)
	}
	p := to(topic.Name)
	p.Acks = producer.AcksNone
	must(t, k.produce(lines.String(), p))
	c := consume.Options{Topic: topic.Name, Start: consume.FromEarliest, MaxMessages: 3 * batchMessages}
	expectText(t, k.consume(c), lines.String())
}

func TestOverTLSAndSASL(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority(t)
	brokers := ownCluster(t, kfake.TLS(ca.Server(tls.NoClientCert)), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "alice", "right")).ListenAddrs()
	login := func(password string) *tool {
		return connect(t, brokers, map[string]string{
			"security.protocol": "SASL_SSL", "ssl.ca.pem": ca.PEM(), "sasl.mechanism": "SCRAM-SHA-512", "sasl.username": "alice", "sasl.password": password,
		})
	}
	expectError(t, login("wrong").produce("no\n", to("t")), "alice")
	must(t, login("right").produce("a\nb\n", to("t")))
	expectText(t, login("right").consume(allOf("t")), "a\nb\n")
}

package kafkatool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/consume"
	groups "github.com/vkconf/vkconf/cmd/vkconf/internal/group"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func newRegistry(t *testing.T) string {
	schemas := map[string]map[string]string{
		"1": {"schema": `{"type":"record","name":"r","fields":[{"name":"id","type":"long"},{"name":"day","type":["null",{"type":"int","logicalType":"date"}]}]}`},
		"2": {"schema": `"string"`},
		"3": {"schema": `syntax = "proto3"; message M { int64 id = 1; repeated string tags = 2; }`, "schemaType": "PROTOBUF"},
		"4": {"schema": `{}`, "schemaType": "JSON"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if schema, found := schemas[path.Base(r.URL.Path)]; found {
			_ = json.NewEncoder(w).Encode(schema)
		} else {
			http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func framed(id byte, data string) []byte { return append([]byte{0, 0, 0, 0, id}, data...) }

func TestSchemasAsJSON(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.SendRecords(
		&kgo.Record{Key: framed(2, "\x02k"), Value: framed(1, "\x0e\x02\x02")},
		&kgo.Record{Key: framed(3, "\x00\x08\x01"), Value: framed(3, "\x00\x08\x07\x12\x01a")},
		&kgo.Record{Key: []byte("plain"), Value: framed(4, "[1,\n 2.50]")},
		&kgo.Record{Key: framed(0, "\x00\x00\xff")}, // Java's long
		&kgo.Record{Value: framed(1, "\x0e")},
		&kgo.Record{Value: []byte("text")})
	c := allOf(topic.Name, "print.key=true")
	c.RegistryURL = newRegistry(t)
	c.SkipErrors = true
	expectError(t, newTool(t).Consume(t.Context(), c), "refused the login")

	c.Registries = []map[string]string{{"schema.registry.url": c.RegistryURL, "basic.auth.user.info": "me:secret"}}
	k := newTool(t)
	const first = `"k"	{"id":7,"day":"1970-01-02"}
{"id":1,"tags":[]}	{"id":7,"tags":["a"]}
plain	[1,2.50]
` + "\x00\x00\x00\x00\x00\x00\x00\xff\tnull\n"
	expectText(t, k.consume(c), first+"null\ttext\n")
	k.notes.await(t, "keys that cannot be decoded")
	k.notes.await(t, "skipped partition "+topic.Name+"|0, offset 4")

	k, c.SkipErrors = newTool(t), false
	expectError(t, k.Consume(t.Context(), c), "|0, offset 4", "--skip-message-on-error")
	expectText(t, k.out.String(), first)

	k, c.MaxMessages = newTool(t), 4
	k.JSON = true
	k.consume(c)
	k.out.await(t, `"key":"k","value":{"id":7,"day":"1970-01-02"}}`)
	k.out.await(t, `"key_base64":"AAAAAAAAAP8=","value":null}`)
}

func TestMessagesDoNotDriveATerminal(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, "é\t\x1b[2J\u009b\r\xff")
	c := allOf(topic.Name)
	expectText(t, newTool(t).consume(c), "é\t\x1b[2J\u009b\r\xff\n")
	c.Terminal = true
	expectText(t, newTool(t).consume(c), "é\t"+`\u001b[2J\u009b\u000d\xff`+"\n")
}

func TestAbortedMessagesAreNotPrinted(t *testing.T) {
	t.Parallel()
	topic, client := sandboxtest.NewTopic(t, 1), sandboxtest.Client(t, kgo.TransactionalID(sandboxtest.Name("writer")))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, client.BeginTransaction())
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Value: fmt.Append(nil, commit)}).FirstErr())
		must(t, client.EndTransaction(t.Context(), commit))
	}
	expectText(t, newTool(t).consume(consume.Options{Topic: topic.Name, Start: consume.FromEarliest, MaxMessages: 1}), "true\n")
}

func TestTimesResolvePastAnOpenTransaction(t *testing.T) {
	t.Parallel()
	topic, client := sandboxtest.NewTopic(t, 1), sandboxtest.Client(t, kgo.TransactionalID(sandboxtest.Name("writer")))
	cut := time.Now().Add(-time.Minute)
	early := func(value string) *kgo.Record {
		return &kgo.Record{Topic: topic.Name, Value: []byte(value), Timestamp: cut.Add(-time.Second)}
	}
	topic.SendRecords(early("a"))
	must(t, client.BeginTransaction())
	must(t, client.ProduceSync(t.Context(), early("open")).FirstErr())
	topic.SendRecords(early("b"))
	topic.Send(0, "late")

	k := newTool(t)
	expectText(t, k.consume(allOf(topic.Name)), "a\n")
	k.notes.await(t, "holds back offsets 1 to 3")

	group, p := sandboxtest.Name("group"), source.Partition{Topic: topic.Name}
	must(t, groups.ResetOffsets(t.Context(), k.Env, groups.Reset{Group: group, Topics: []string{topic.Name}, ToTime: &cut, Execute: true}))
	if offsets, err := k.Cluster.GroupOffsets(t.Context(), group, []source.Partition{p}); err != nil || offsets[p] != 3 {
		t.Errorf("the group was reset to %v, with error %v", offsets, err)
	}

	before, c, ended := newTool(t), allOf(topic.Name), make(chan error)
	c.EndTime = &cut
	go func() { ended <- before.Consume(t.Context(), c) }()
	before.notes.await(t, "open transaction at offset 1; waiting")
	must(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	must(t, <-ended)
	expectText(t, before.out.String(), "a\nopen\nb\n")
}

func TestNothingIsCommittedThatWasNotPrinted(t *testing.T) {
	t.Parallel()
	topic, k := sandboxtest.NewTopic(t, 1), newTool(t)
	topic.Send(0, "a", "b")
	c := allOf(topic.Name)
	c.Group = sandboxtest.Name("group")
	gone, pipe := io.Pipe()
	gone.CloseWithError(errors.New("the disk is full"))
	k.Out = pipe
	expectError(t, k.Consume(t.Context(), c), "the disk is full")
	expectText(t, newTool(t).consume(c), "a\nb\n")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestADumpThatIsCutShortFails(t *testing.T) {
	t.Parallel()
	topic, k := sandboxtest.NewTopic(t, 2), newTool(t)
	topic.Send(0, "a")
	topic.Send(1, "b")
	ctx, interrupt := context.WithCancel(t.Context())
	k.Out = writerFunc(func(data []byte) (int, error) {
		interrupt()
		return len(data), nil
	})
	expectError(t, k.Consume(ctx, allOf(topic.Name)), "the output is not complete")
}

func TestAGroupStopsAtTheEndOffset(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, "a", "b", "c", "d")
	c := allOf(topic.Name)
	c.Group, c.EndOffset = sandboxtest.Name("group"), new(int64(2))
	expectText(t, newTool(t).consume(c), "a\nb\n")
	c.EndOffset = nil
	expectText(t, newTool(t).consume(c), "c\nd\n")
}

func TestAGroupIsToldOfLostMessages(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, "a", "b", "c", "d")
	c := allOf(topic.Name)
	c.Group, c.MaxMessages = sandboxtest.Name("group"), 1
	expectText(t, newTool(t).consume(c), "a\n")
	_, err := topic.Admin.DeleteRecords(t.Context(), kadm.Offsets{topic.Name: {0: {Topic: topic.Name, At: 3}}})
	must(t, err)
	k := newTool(t)
	expectError(t, k.Consume(t.Context(), c), "the output is not complete", "offsets 1 to 2 are lost")
	expectText(t, k.out.String(), "d\n")

	topic.Send(0, "e")
	expectText(t, newTool(t).consume(c), "e\n")
}

func TestAGroupReadsAllOfAPartitionAddedWhileItWasStopped(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, "old")
	c := consume.Options{Topic: topic.Name, Group: sandboxtest.Name("group"), Start: consume.FromLatest, StopOnEOF: true}
	expectText(t, newTool(t).consume(c), "")
	_, err := topic.Admin.UpdatePartitions(t.Context(), 2, topic.Name)
	must(t, err)
	p := to(topic.Name)
	p.Partition = 1
	must(t, newTool(t).produce("new\n", p))
	expectText(t, newTool(t).consume(c), "new\n")
}

func TestFollowsNewPartitions(t *testing.T) {
	t.Parallel()
	for _, group := range []string{"", sandboxtest.Name("group")} {
		topic, k := sandboxtest.NewTopic(t, 1), newTool(t)
		k.follow(topic.Name, group)
		topic.Send(0, "old")
		k.out.await(t, "old")
		_, err := topic.Admin.UpdatePartitions(t.Context(), 2, topic.Name)
		must(t, err)
		p := to(topic.Name)
		p.Partition = 1
		sandboxtest.Await(t, func() error { return newTool(t).produce("new\n", p) })
		k.out.await(t, "old\nnew\n")
	}
}

func TestFollowsThroughAnOutage(t *testing.T) {
	t.Parallel()
	_, proxy, broker := proxiedCluster(t)
	k, writer := connect(t, []string{proxy.Address}, nil), connect(t, []string{proxy.Address}, nil)
	k.follow("t", "")
	must(t, writer.produce("before\n", to("t")))
	k.out.await(t, "before")
	proxy.Redirect("")
	proxy.Cut()
	k.notes.await(t, "trying again")
	proxy.Redirect(broker)
	must(t, writer.produce("after\n", to("t")))
	k.out.await(t, "after")
	expectText(t, k.out.String(), "before\nafter\n")
}

// awaitMembers waits until the group has a member with each share.
func awaitMembers(t *testing.T, group string, shares ...string) {
	t.Helper()
	k := newTool(t)
	sandboxtest.Await(t, func() error {
		k.out.text.Reset()
		err := groups.Describe(t.Context(), k.Env, []string{group}, groups.Members)
		for _, share := range shares {
			if !strings.Contains(k.out.String(), share+"\n") {
				return errors.Join(err, fmt.Errorf("no %s in %s", share, &k.out))
			}
		}
		return err
	})
}

func TestMembersShareATopic(t *testing.T) {
	t.Parallel()
	topic, group, a, b := sandboxtest.NewTopic(t, 2), sandboxtest.Name("group"), newTool(t), newTool(t)
	topic.Send(0, "0")
	topic.Send(1, "1")
	stopA := a.follow(topic.Name, group)
	a.out.await(t, "0")
	a.out.await(t, "1")
	b.follow(topic.Name, group)
	awaitMembers(t, group, topic.Name+":0", topic.Name+":1")
	topic.Send(0, "2")
	topic.Send(1, "3")
	b.out.await(t, "\n")
	stopA()
	topic.Send(0, "4")
	topic.Send(1, "5")
	b.out.await(t, "4")
	b.out.await(t, "5")
	expectText(t, sorted(a.out.String()+b.out.String()), "0\n1\n2\n3\n4\n5\n")
}

func TestAGroupWithLiveMembersIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, serverSide := range []bool{false, true} {
		topic, group, k := sandboxtest.NewTopic(t, 2), sandboxtest.Name("group"), newTool(t)
		options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic.Name), kgo.ClientID("app\x1b[2J")}
		if serverSide {
			options = append(options, kgo.ServerSideBalancer())
		}
		sandboxtest.Client(t, options...)
		name := topic.Name
		if serverSide && os.Getenv("VKCONF_TEST_BROKERS") == "" {
			name = "" // kfake gives only the topic's id
		}
		awaitMembers(t, group, `app\u001b[2J  `+name+":0,1")
		expectError(t, groups.ResetOffsets(t.Context(), k.Env, groups.Reset{Group: group, Topics: []string{topic.Name}}), "1 live member")
		expectError(t, groups.Delete(t.Context(), k.Env, []string{group}), "1 live member")
		if serverSide {
			c := allOf(topic.Name)
			c.Group = group
			expectError(t, k.Consume(t.Context(), c), group, "use another group")
		}
	}
}

func TestAGroupIsSharedWithOtherPrograms(t *testing.T) {
	t.Parallel()
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		t.Run(balancer.ProtocolName(), func(t *testing.T) {
			t.Parallel()
			topic, group, k := sandboxtest.NewTopic(t, 2), sandboxtest.Name("group"), newTool(t)
			topic.Send(0, "0")
			topic.Send(1, "1")
			stop := k.follow(topic.Name, group)
			k.out.await(t, "0")
			k.out.await(t, "1")
			app := sandboxtest.Client(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic.Name), kgo.Balancers(balancer), kgo.HeartbeatInterval(200*time.Millisecond))
			awaitMembers(t, group, topic.Name+":0", topic.Name+":1")
			topic.Send(0, "2")
			topic.Send(1, "3")
			theirs := app.PollRecords(t.Context(), 1).Records()[0]
			k.out.await(t, fmt.Sprint(3-theirs.Partition))
			stop()
			expectText(t, sorted(k.out.String()+string(theirs.Value)+"\n"), "0\n1\n2\n3\n")
		})
	}
}

func TestAGroupOfSchedulersIsRefused(t *testing.T) {
	t.Parallel()
	topic, k := sandboxtest.NewTopic(t, 1), newTool(t)
	c := allOf(topic.Name)
	c.Group = sandboxtest.Name("group")
	scheduler := k.Cluster.Member(c.Group, "scheduler")
	_, _, err := scheduler.Join(t.Context(), []source.Partition{{Topic: topic.Name}})
	must(t, err)
	defer scheduler.Leave(t.Context())
	expectError(t, k.Consume(t.Context(), c), c.Group, "use another group")
}

package move

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// logs are a topic and its copy, with a partition for each case.
type logs struct {
	old, copy *sandboxtest.Topic
	cluster   *source.Cluster
	began     time.Time
}

func newLogs(t *testing.T, partitions int, settings ...string) *logs {
	t.Helper()
	cluster, err := source.Connect(source.Config{Brokers: sandboxtest.Brokers(t)})
	must(t, err)
	t.Cleanup(cluster.Close)
	return &logs{sandboxtest.NewTopic(t, int32(partitions), settings...), sandboxtest.NewTopic(t, int32(partitions)), cluster, time.Now()}
}

// write sends a message for each letter, whose timestamp goes with the letter; a capital's is later than any marker's.
// A ' gives the next message another timestamp, (a transaction) is committed, and [a transaction] is aborted.
func (l *logs) write(t *testing.T, topic *sandboxtest.Topic, partition int, text string) {
	t.Helper()
	var pending []*kgo.Record
	var delay time.Duration
	for _, letter := range text + "(" {
		switch letter {
		case '\'':
			delay = time.Minute
		case '(', '[':
			topic.SendRecords(pending...)
			pending = nil
		case ')', ']':
			client := sandboxtest.Client(t, kgo.TransactionalID(sandboxtest.Name("tx")))
			must(t, client.BeginTransaction())
			must(t, client.ProduceSync(t.Context(), pending...).FirstErr())
			must(t, client.EndTransaction(t.Context(), letter == ')'))
			end := pending[len(pending)-1].Offset + 2
			sandboxtest.Await(t, func() error { // the marker is written after the answer
				bounds := l.log(topic, partition)
				if err := bounds.lookUpBounds(t.Context()); err != nil || bounds.End == end {
					return err
				}
				return errors.New("the marker is missing")
			})
			pending = nil
		default:
			at := l.began.Add(time.Duration(letter)*time.Second - time.Hour + delay)
			if delay = 0; unicode.IsUpper(letter) {
				at = l.began.Add(30 * time.Minute)
			}
			pending = append(pending, &kgo.Record{Topic: topic.Name, Partition: int32(partition), Key: []byte{byte(letter)}, Value: []byte{byte(letter)}, Timestamp: at})
		}
	}
}

func (l *logs) log(topic *sandboxtest.Topic, partition int) *log {
	return &log{cluster: l.cluster, key: source.Partition{Topic: topic.Name, Number: int32(partition)}}
}

// search returns the place in the copy, or the doubt.
func (l *logs) search(t *testing.T, partition int, offset int64, compare int, noCopy bool) string {
	t.Helper()
	s := search{Place: &Place{Topic: l.old.Name, Offset: &offset}, old: l.log(l.old, partition), copy: l.log(l.copy, partition), compare: compare, noCopy: noCopy}
	err := s.run(t.Context())
	if _, inDoubt := errors.AsType[*doubt](err); inDoubt {
		return "doubt: " + err.Error()
	}
	must(t, err)
	return show(s.NewOffset)
}

func TestSearch(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name, old string
		offset    int64
		copy      string
		compare   int
		noCopy    bool
		want      string
	}{
		{name: "other messages first", old: "abcde", offset: 3, copy: "xyabcde", want: "5"},
		{name: "a copy that begins later", old: "abcde", offset: 3, copy: "cde", want: "1"},
		{name: "a copy that begins at the place", old: "abcde", offset: 3, copy: "de", want: "0"},
		{name: "a copy that begins after the place", old: "abcde", offset: 3, copy: "e", want: "lacks the last loaded"},
		{name: "behind, but past the place", old: "abcde", offset: 3, copy: "abc", want: "3"},
		{name: "behind the place", old: "abcde", offset: 3, copy: "ab", want: "lacks the last loaded"},
		{name: "timestamps that fall", old: "edcba", offset: 3, copy: "xedcba", want: "4"},
		{name: "producers have switched", old: "abc", offset: 3, copy: "xabcAB", want: "4"},
		{name: "nothing loaded", old: "abc", offset: 0, copy: "xabc", want: "1"},
		{name: "nothing loaded or copied", old: "abc", offset: 0, want: "lacks the next"},
		{name: "both empty", want: "0"},
		{name: "only the old one empty", copy: "a", want: "no message to compare"},
		{name: "sent again before the place", old: "abcde", offset: 4, copy: "abcbcde", want: "--compare 3"},
		{name: "sent again, with fewer compared", old: "abcde", offset: 4, copy: "abcbcde", compare: 3, want: "6"},
		{name: "sent again across the place", old: "abcde", offset: 3, copy: "abcdbcde", want: "offset 4 is not the old cluster's 4"},
		{name: "sent again across it, with fewer compared", old: "abcde", offset: 3, copy: "abcdbcde", compare: 1, want: "twice or more"},
		{name: "sent again at the end", old: "abc", offset: 3, copy: "abcb", want: "no newer"},
		{name: "identical messages at the place", old: "abbbc", offset: 3, copy: "xabbbc", want: "4"},
		{name: "only identical messages", old: "aaaaa", offset: 3, copy: "aaaaa", want: "twice or more"},
		{name: "only identical messages, all loaded", old: "aaa", offset: 3, copy: "xaaa", want: "4"},
		{name: "identical messages in a copy that is behind", old: "abababab", offset: 6, copy: "ab", want: "cannot be told apart"},
		{name: "the same, with as many as are compared", old: "abababab", offset: 6, copy: "abab", compare: 4, want: "cannot be told apart"},
		{name: "the next message is like a later one", old: "abcb", offset: 1, copy: "b", want: "cannot be told apart"},
		{name: "a gap before the place", old: "abcde", offset: 4, copy: "acde", want: "--compare 2"},
		{name: "a gap after the place", old: "abcde", offset: 2, copy: "abde", want: "still to be loaded"},
		{name: "loaded, and since compacted away", old: "ace", offset: 2, copy: "abcde", compare: 1, want: "still to be loaded"},
		{name: "maybe compacted away at the end", old: "a(b)", offset: 3, copy: "abA", want: "compaction has removed"},
		{name: "new timestamps", old: "abc", offset: 3, copy: "'a'b'c", want: "LogAppendTime"},
		{name: "markers in the old log", old: "(ab)[x](cd)e", offset: 8, copy: "abcde", want: "4"},
		{name: "markers in the copy", old: "abcde", offset: 3, copy: "(abc)[de](de)", want: "3"},
		{name: "aborted messages were copied", old: "ab[c]d", offset: 2, copy: "abcd", want: "aborted messages there"},
		{name: "aborted messages were copied last", old: "ab[c]", offset: 4, copy: "abc", want: "was aborted"},
		{name: "no copy", old: "abc", offset: 3, copy: "AB", noCopy: true, want: "0"},
		{name: "no copy, and messages left", old: "abc", offset: 2, copy: "AB", noCopy: true, want: "not loaded to its end"},
		{name: "said to be no copy", old: "abc", offset: 3, copy: "xabc", noCopy: true, want: "it is a copy"},
		{name: "said to be no copy, and behind", old: "abc", offset: 3, copy: "a", noCopy: true, want: "it is a copy"},
	}
	l := newLogs(t, len(cases), "cleanup.policy=compact")
	for partition, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			l.write(t, l.old, partition, c.old)
			l.write(t, l.copy, partition, c.copy)
			if c.compare == 0 {
				c.compare = 1000
			}
			got := l.search(t, partition, c.offset, c.compare, c.noCopy)
			if reason, inDoubt := strings.CutPrefix(got, "doubt: "); got != c.want && (!inDoubt || len(c.want) == 1 || !strings.Contains(reason, c.want)) {
				t.Errorf("got %s\nwant %s", got, c.want)
			}
		})
	}
}

// Each copy may begin late and lag. It has either many identical messages, or some that were sent again.
func TestSearchIsRightOrInDoubt(t *testing.T) {
	t.Parallel()
	const cases, size = 80, 10
	l, random, placed := newLogs(t, cases), rand.New(rand.NewPCG(18, 1)), 0
	for partition := range cases {
		old, resends := []byte("abcdefghij"), partition%2 == 0
		for i := 0; i < size && !resends; i++ {
			old[i] = "aab"[random.IntN(3)]
		}
		// origins are the old offsets of the copy's messages, and next is that of the one still to come.
		var origins []int
		next, offset := random.IntN(4)/3*random.IntN(size), random.IntN(size+1)
		for end := size - random.IntN(2)*random.IntN(size/2); next < end; next++ {
			if origins = append(origins, next); resends && next+1 < end && random.IntN(12) == 0 {
				next -= random.IntN(min(next, 3) + 1)
				origins = append(origins, next)
			}
		}
		var copied []byte
		for _, origin := range origins {
			copied = append(copied, old[origin])
		}
		l.write(t, l.old, partition, string(old))
		l.write(t, l.copy, partition, string(copied))
		compare := 1 + random.IntN(size)
		got := l.search(t, partition, int64(offset), compare, false)
		var place int
		if _, err := fmt.Sscan(got, &place); err != nil {
			continue
		}
		placed++
		due := slices.Clone(origins[place:])
		for ; next < size; next++ {
			due = append(due, next)
		}
		if !slices.Equal(due, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}[offset:]) {
			t.Errorf("%s at %d, copied as %v, comparing %d: place %d would load %v", old, offset, origins, compare, place, due)
		}
	}
	if placed < cases/4 {
		t.Errorf("only %d of %d cases found a place", placed, cases)
	}
}

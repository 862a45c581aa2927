package source

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

func (f *fake) with(settings conf.Settings) *Cluster {
	f.t.Helper()
	cluster, err := Connect(Config{Brokers: f.ListenAddrs(), Settings: settings, Warn: func(warning string) { f.t.Error(warning) }})
	must(f.t, err)
	f.t.Cleanup(cluster.Close)
	return cluster
}

// answerFetch answers for the one partition of a request.
func answerFetch(request *kmsg.FetchRequest, change func(*kmsg.FetchResponseTopicPartition)) *kmsg.FetchResponse {
	p, response := kmsg.NewFetchResponseTopicPartition(), request.ResponseKind().(*kmsg.FetchResponse)
	change(&p)
	response.Topics = []kmsg.FetchResponseTopic{{Topic: "t", TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
	return response
}

func TestAFollowerInTheRackIsReadUntilItFails(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]func(*kmsg.FetchResponseTopicPartition){
		"healthy":      nil,
		"out of range": func(p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = kerr.OffsetOutOfRange.Code },
		"behind":       func(p *kmsg.FetchResponseTopicPartition) { p.HighWatermark, p.LastStableOffset = 0, 0 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t, 2, 1)
			must(t, f.MoveTopicPartition("t", 0, 0))
			f.SetFollowers("t", 0, []int32{1})
			f.send(0, "a", "b")
			var byLeader, byFollower atomic.Bool
			f.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				f.KeepControl()
				switch request := r.(*kmsg.FetchRequest); {
				case f.CurrentNode() == 1:
					if byFollower.Store(true); failure != nil {
						return answerFetch(request, failure), nil, true
					}
				case request.Rack == "near":
					return answerFetch(request, func(p *kmsg.FetchResponseTopicPartition) {
						p.HighWatermark, p.LastStableOffset, p.PreferredReadReplica = 2, 2, 1
					}), nil, true
				default:
					byLeader.Store(true)
				}
				return nil, nil, false
			})
			equal(t, open(t, f.with(conf.Settings{conf.Rack: "near"}), span("t", 0, 0, 2)).rest(), "a", "b")
			equal(t, []bool{byFollower.Load(), byLeader.Load()}, true, failure != nil)
		})
	}
}

func TestFetchMinBytesAppliesOnceCaughtUp(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.send(0, "a")
	requests := make(chan [2]int32, 2)
	f.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		select {
		case requests <- [2]int32{r.(*kmsg.FetchRequest).MinBytes, r.(*kmsg.FetchRequest).MaxWaitMillis}:
		default:
		}
		return nil, nil, false
	})
	reader := open(t, f.with(conf.Settings{conf.FetchMinBytes: "5000", conf.FetchMaxWait: "70"}), span("t", 0, 0, NoEnd))
	reader.expect("a")
	equal(t, [][2]int32{<-requests, <-requests}, [2]int32{1, 500}, [2]int32{5000, 70})
	f.send(0, "b")
	reader.expect("b")
}

func TestSessionTimeoutFitsTheBroker(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		least   time.Duration
		setting string
		want    error
	}{{10 * time.Second, "", nil}, {time.Minute, "", ErrSessionTimeout}, {time.Minute, "60000", nil}, {10 * time.Second, "8000", ErrSessionTimeout}} {
		member := newFake(t, 1, 1, kfake.GroupMinSessionTimeout(c.least)).with(conf.Settings{conf.SessionTimeout: c.setting}).Member("g", "test")
		if _, _, err := member.Join(testContext(t), []Partition{{"t", 0}}); !errors.Is(err, c.want) {
			t.Errorf("%v: got %v", c, err)
		}
		member.Leave(t.Context())
	}
}

func TestALookUpByTimeTellsTheBrokerItsTimeout(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	var timeout atomic.Int32
	f.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		timeout.Store(request.(*kmsg.ListOffsetsRequest).TimeoutMillis)
		return nil, nil, false
	})
	for setting, want := range map[string]int32{"": 60_000, "120000": 120_000} {
		_, err := f.with(conf.Settings{conf.RequestTimeout: setting}).OffsetsAt(testContext(t), []Partition{{"t", 0}}, time.Now())
		must(t, err)
		equal(t, []int32{timeout.Load()}, want)
	}
}

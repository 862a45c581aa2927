package source

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestBrokerAssignedGroupIsNotJoined(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.ControlKey(kmsg.ConsumerGroupDescribe.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ConsumerGroupDescribeResponse)
		response.Groups = []kmsg.ConsumerGroupDescribeResponseGroup{{Group: "g", State: "Stable"}}
		return response, nil, true
	})
	var joins atomic.Int64
	f.ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		joins.Add(1)
		return nil, nil, false
	})
	_, _, err := f.source.Member("g", "test").Join(testContext(t), []Partition{{"t", 0}})
	expectSetup(t, err, `"g"`, "group.protocol=consumer")
	equal(t, []int64{joins.Load()}, 0)
}

func TestFetchesShrinkToFitAQuota(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.send(0, "a")
	// Kafka sends nothing of a response that would exceed what is left of the quota.
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if request.(*kmsg.FetchRequest).MaxBytes <= 200_000 {
			return nil, nil, false
		}
		f.KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 1
		return response, nil, true
	})
	equal(t, open(t, f.source, span("t", 0, 0, 1)).rest(), "a")
}

func TestThrottleHoldsUpOnlyFetches(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	var fetches atomic.Int64
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		fetches.Add(1)
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = int32(time.Hour.Milliseconds())
		return response, nil, true
	})
	open(t, f.source, span("t", 0, 0, NoEnd))
	sandboxtest.Await(t, func() error {
		if _, is := f.source.Throttled(); !is {
			return errors.New("no throttle is reported")
		}
		return nil
	})
	throttle, _ := f.source.Throttled()
	equal(t, []Throttle{throttle}, Throttle{f.ListenAddrs()[0], time.Hour})

	open(t, f.source, span("t", 0, 0, NoEnd))
	member := f.source.Member("g", "test")
	defer member.Leave(t.Context())
	share, _, err := member.Join(testContext(t), []Partition{{"t", 0}})
	must(t, err)
	equal(t, share, Partition{"t", 0})
	equal(t, []int64{fetches.Load()}, 1)
}

package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
)

// ErrUnsupported is wrapped by the error of a request that the broker knows in no usable version.
var ErrUnsupported = errors.New("unsupported Kafka version")

// MaxTimestamp stands for a time in a ListOffsets request, which then finds the record with the greatest timestamp.
const MaxTimestamp = -3

// usableVersions keeps to the versions in which a request means what its
// sender intends. Later ones move or rename its fields.
func usableVersions(request kmsg.Request) (oldest, newest int16) {
	switch request := request.(type) {
	case *kmsg.FetchRequest: // 4 brought read_committed; 13 names topics by id alone
		if slices.ContainsFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == [16]byte{} }) {
			return 4, 12
		}
		return 4, 16
	case *kmsg.ListOffsetsRequest: // 2 brought read_committed, 7 MaxTimestamp, and 10 a timeout
		if len(request.Topics) > 0 && request.Topics[0].Partitions[0].Timestamp == MaxTimestamp {
			return 7, 10
		}
		return 2, 10
	case *kmsg.MetadataRequest: // before 4, asking about a topic may create it
		return 4, 12
	case *kmsg.OffsetForLeaderEpochRequest: // before 3, it was for brokers only
		return 3, 4
	case *kmsg.FindCoordinatorRequest:
		return 0, 3
	case *kmsg.OffsetFetchRequest:
		return 2, 7
	case *kmsg.OffsetCommitRequest:
		return 2, 8
	default:
		return 0, request.MaxVersion()
	}
}

func chooseVersion(request kmsg.Request, offered *kmsg.ApiVersionsResponse) error {
	name := kmsg.NameForKey(request.Key())
	oldest, newest := usableVersions(request)
	for _, api := range offered.ApiKeys {
		if api.ApiKey != request.Key() {
			continue
		}
		if api.MaxVersion < oldest || api.MinVersion > newest {
			behind := "the broker"
			if api.MinVersion > newest {
				behind = "vkconf"
			}
			return fault.KafkaError.Wrap(fmt.Errorf("%w: the broker takes %s requests in versions %d to %d, and vkconf sends %d to %d: upgrade %s",
				ErrUnsupported, name, api.MinVersion, api.MaxVersion, oldest, newest, behind))
		}
		request.SetVersion(min(newest, api.MaxVersion))
		return nil
	}
	return fault.KafkaError.Wrap(fmt.Errorf("%w: it takes no %s requests: check that the port is a broker's, not a controller's", ErrUnsupported, name))
}

package settings

import (
	"maps"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/params"
)

// Source holds the parameters of KafkaSource that a COPY and a microbatch have in common.
type Source struct {
	Conf            map[string]string
	Group           string
	MessageMaxBytes int
}

// ReadSource reads those parameters. The arguments are the defaults.
func ReadSource(r *params.Reader, group string, messageMaxBytes int) Source {
	r.Lookup("executionparallelism") // no effect: all brokers are read at once
	return Source{
		Conf:            ReadClientConf(r),
		Group:           r.String("group_id", group),
		MessageMaxBytes: int(r.Count("message_max_bytes", int64(messageMaxBytes))),
	}
}

// ReadClientConf merges the parameters that hold Kafka client settings. Later ones win.
func ReadClientConf(r *params.Reader) map[string]string {
	r.Lookup("fail_on_conf_parse_error") // no effect: ignoring the settings could turn TLS off
	merged := map[string]string{}
	for _, name := range []string{"kafka_topic_conf", "kafka_conf", "kafka_conf_secret"} {
		conf, err := ParseKafkaConf(r.String(name, ""))
		if err != nil {
			r.Refuse(name, "cannot be read: "+err.Error())
		}
		maps.Copy(merged, conf)
	}
	return merged
}

// ReadBrokers reads the brokers parameter of a statement.
func ReadBrokers(r *params.Reader) []string {
	return kafka.SplitBrokers(r.String("brokers", "localhost:9092"))
}

package sql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestSessionParametersBecomeKafkaSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var seen []string
	f.options.Kafka.Connect = func(_ []string, settings map[string]string) (*source.Cluster, error) {
		seen = append(seen, fmt.Sprint(settings))
		return source.Connect(source.Config{Brokers: sandboxtest.Brokers(t)})
	}
	err := f.start(t.Context(), strings.NewReader(`
		ALTER SESSION SET UDPARAMETER kafka_Enable_SSL=1;
		alter session set udparameter for KafkaLib kafka_SSL_CA='a;b', kafka_SSL_PrivateKey_secret = $$hunter2$$;
		SELECT KafkaListTopics(USING PARAMETERS kafka_conf='ssl.ca.pem=own') OVER ();
		ALTER SESSION CLEAR UDPARAMETER kafka_SSL_PrivateKey_secret;
		ALTER SESSION SET UDPARAMETER kafka_Enable_SSL='0';
		SELECT KafkaListTopics() OVER ();
		ALTER SESSION SET UDPARAMETER kafka_SSL_PrivateKey='hunter2'`))()
	if want := "[map[ssl.ca.pem:own ssl.key.pem:hunter2 vkconf.enable.ssl:true] map[]]"; fmt.Sprint(seen) != want {
		t.Errorf("got %v, want %s", seen, want)
	}
	if got := fmt.Sprint(err); !strings.Contains(got, "did you mean kafka_ssl_privatekey_secret") || strings.Contains(got, "hunter2") {
		t.Errorf("got %s", got)
	}
}

func TestAutoOffsetResetStandsInForAGroupOffset(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t, "CREATE TABLE t (id int)"), sandboxtest.NewTopic(t, 1)
	f.options.Kafka.Connect = func(_ []string, settings map[string]string) (*source.Cluster, error) {
		return source.Connect(source.Config{Brokers: sandboxtest.Brokers(t), Settings: settings})
	}
	topic.Send(0, "1", "2")
	for _, step := range []struct{ start, rows string }{{"-3", "0"}, {"-2", "2"}} {
		script := fmt.Sprintf("COPY t SOURCE KafkaSource(stream='%[1]s|0|%[2]s', group_id='%[1]s', stop_on_eof=true, "+
			"kafka_topic_conf='auto.offset.reset=latest')", topic.Name, step.start)
		if err := f.start(t.Context(), strings.NewReader(script))(); err != nil {
			t.Fatal(err)
		}
		f.Expect("SELECT count(*) FROM t", step.rows)
	}
}

//go:build apache

package debeziumtest_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func TestKilledWorkerResumes(t *testing.T) {
	source := debeziumtest.NewSource(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	worker := debeziumtest.StartWorker(t)
	connector := worker.CapturePostgres(source, nil)
	connector.CatchUp()

	worker.Kill()
	source.Exec("INSERT INTO t VALUES (3)")
	if err := worker.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	connector.CatchUp()

	topic := connector.Name + ".public.t"
	ends, err := kadm.NewClient(sandboxtest.Client(t)).ListEndOffsets(t.Context(), topic)
	if got := ends[topic][0].Offset; err != nil || got != 3 {
		t.Errorf("the topic has %d messages, want 3: %v", got, err)
	}
}

//go:build apache

package scheduler_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestAllWorksThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	r := &rig{sandboxtest.NewDatabase(t, "CREATE TABLE t (id int CHECK (id > 0)); SET search_path = public, stream_config"), t}
	pooler, err := servers.StartPgBouncer(t.Context(), r.URL)
	must(t, err)
	t.Cleanup(func() { must(t, pooler.Stop()) })
	program := filepath.Join(t.TempDir(), "vkconf")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "../cmd/vkconf").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	vkconf := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Env, command.Stderr = append(os.Environ(), "DATABASE_URL="+pooler.URL), t.Output()
		return command
	}

	topic := sandboxtest.NewTopic(t, 2)
	for _, line := range []string{
		"scheduler --create",
		"cluster --create --cluster c --hosts " + strings.Join(sandboxtest.Brokers(t), ","),
		"source --create --cluster c --partitions 2 --source " + topic.Name,
		"target --create --target-schema public --target-table t",
		"load-spec --create --load-spec s",
		"microbatch --create --microbatch t --target-schema public --target-table t --load-spec s --add-source-cluster c --add-source " + topic.Name,
		"microbatch --update --microbatch t --max-parallelism 2",
		"microbatch --read",
	} {
		must(t, vkconf(strings.Fields(line)...).Run())
	}
	leader, standby := vkconf("launch"), vkconf("launch")
	must(t, leader.Start())
	t.Cleanup(func() { _ = leader.Wait() })
	topic.Send(0, "1", "-1", "two", "2") // straight into the table, until the server refuses a row
	r.awaitIDs("1 2")
	must(t, standby.Start())
	t.Cleanup(func() { _ = standby.Wait() })
	r.Await("SELECT count(*) FROM stream_instances WHERE seen_at > started_at", "2")
	r.Expect("SELECT count(*) FROM stream_scheduler_history", "1")

	must(t, vkconf("microbatch", "--update", "--microbatch", "t", "--target-columns", "n FILLER int, id AS 10 * n").Run()) // staged
	topic.Send(1, "1", "-2")
	r.awaitIDs("1 2 10")
	topic.Send(1, "2")
	r.awaitIDs("1 2 10 20")

	must(t, leader.Process.Kill())
	topic.Send(0, "3", "-3")
	r.awaitIDs("1 2 10 20 30")
	r.Await("SELECT string_agg(rejected_data, ' ' ORDER BY rejected_at, kafka_offset) FROM stream_rejects", "-1 two -2 -3")
	r.Expect("SELECT count(*) FROM stream_scheduler_history", "2")
	r.Expect("SELECT exception FROM stream_events WHERE exception IS NOT NULL")
	must(t, vkconf("shutdown").Run())
	must(t, standby.Wait())
}

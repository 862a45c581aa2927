package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestTheLastStatisticsCostTheSameWithMoreHistory(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	// The rows of microbatch a are the oldest, and those of b lie between.
	db.Exec(fmt.Sprintf(`INSERT INTO %s.stream_microbatch_history (source_name, source_partition, start_offset, end_offset, end_reason, microbatch_id, microbatch,
			target_schema, target_table, batch_start, batch_end, frame_start, frame_end)
		SELECT 'orders', n %% 2, n, n, 'DEADLINE', 1, chr(97 + n / 4000), 'public', 't', at, at, at, at FROM generate_series(0, 11999) n, to_timestamp(n) at; ANALYZE`, schema.Default))
	for microbatches, ends := range map[string]string{"%": "3999 7999 11999", "A": "3999"} {
		command := exec.CommandContext(t.Context(), "vkconf", "statistics", "--last", "3", "--microbatch", microbatches, "--dump")
		command.Env = append(os.Environ(), "DATABASE_URL="+db.URL, "GORACE=atexit_sleep_ms=0")
		dump, err := command.Output()
		if err != nil {
			t.Fatal(err)
		}
		query := string(dump[:len(dump)-len(";\n")])
		db.Expect("SELECT string_agg(last::text, ' ' ORDER BY last) FROM (SELECT max(end_offset) AS last FROM ("+query+
			") AS shown GROUP BY microbatch HAVING max(end_offset) - min(end_offset) = 2 AND count(*) = 3) AS each", ends)
		if cost := db.Cost(query); cost.Buffers() > 100 {
			t.Errorf("--microbatch %s read %d pages, of a table that has about 250", microbatches, cost.Buffers())
		}
	}
}

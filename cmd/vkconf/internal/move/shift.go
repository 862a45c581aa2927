package move

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// holder is some rows that have offsets and topics, all as SQL.
type holder struct {
	table, condition string
	offsets          []string
	// renames are assignments, in which vkconf_names has the topics' new names.
	renames []string
	names   map[string]string
}

func renamed(column string) string {
	return fmt.Sprintf("coalesce(vkconf_names ->> %[1]s::text, %[1]s::text)", column)
}

// holders returns all that keeps the old cluster's offsets, and would compare them with new ones.
func (s *survey) holders() (all []holder) {
	deletions := pg.Name(string(s.Schema), "stream_deletions")
	for _, t := range s.tables {
		h := holder{table: pg.Name(t.name.Schema, t.name.Name), condition: "true", names: t.names}
		for column := range t.offsets {
			h.offsets = append(h.offsets, pg.Name(column))
		}
		for column := range t.topics {
			h.renames = append(h.renames, pg.Name(column)+" = "+renamed(pg.Name(column)))
		}
		all = append(all, h)
	}
	for _, j := range s.jobs {
		if j.sameOffsets {
			continue
		}
		own := fmt.Sprint("microbatch = ", j.ID)
		all = append(all, holder{deletions, own, []string{"source_offset"}, []string{"source_name = " + renamed("source_name")}, j.names})
		if j.topicColumn != "" {
			name := pg.Literal(j.topicColumn)
			key := fmt.Sprintf("key = key || jsonb_build_object(%s, %s)", name, renamed("(key ->> "+name+")"))
			all = append(all, holder{deletions, own + " AND key ->> " + name + " IS NOT NULL", nil, []string{key}, j.names})
		}
		if j.rejects.RejectsTable != nil {
			topic := renamed("kafka_topic")
			renames := []string{"kafka_topic = " + topic, "file_name = coalesce(" + topic + " || '|' || kafka_partition, file_name)"}
			if j.topicColumn != "" && j.rejects.hasRowKey {
				renames = append(renames, "row_key = NULL") // an unknown key keeps all later deletions
			}
			all = append(all, holder{j.rejects.Name, j.rejects.Own, []string{"kafka_offset"}, renames, j.names})
		}
	}
	return all
}

// shiftOffsets subtracts one number from all the stored offsets, and returns it. That is their whole span, so
// that each becomes negative, and that none meets another in a unique index while the statement runs.
func (s *survey) shiftOffsets(ctx context.Context, tx pgx.Tx) (shift int64, _ error) {
	// With this, a policy that would hide rows makes the statement fail.
	if _, err := tx.Exec(ctx, "SET LOCAL row_security = off"); err != nil {
		return 0, err
	}
	holders := s.holders()
	lowest, highest := int64(0), int64(-1)
	for _, h := range holders {
		for _, column := range h.offsets {
			query := fmt.Sprintf("SELECT least(min(%[1]s::bigint), $1), greatest(max(%[1]s::bigint), $2) FROM %[2]s WHERE %[3]s", column, h.table, h.condition)
			if err := tx.QueryRow(ctx, query, lowest, highest).Scan(&lowest, &highest); err != nil {
				return 0, fmt.Errorf("reading the offsets in %s: %w", h.table, err)
			}
		}
	}
	shift = highest - lowest + 1
	for _, h := range holders {
		assignments := h.renames
		for _, column := range h.offsets {
			assignments = append(assignments, fmt.Sprintf("%[1]s = %[1]s::bigint - %[2]d", column, shift))
		}
		update := fmt.Sprintf("UPDATE %s SET %s FROM (VALUES ($1::jsonb)) AS vkconf_given (vkconf_names) WHERE %s", h.table, strings.Join(assignments, ", "), h.condition)
		if _, err := tx.Exec(ctx, update, asJSON(h.names)); err != nil {
			return 0, fmt.Errorf("updating the offsets in %s: %w", h.table, err)
		}
	}
	return shift, nil
}

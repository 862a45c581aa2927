package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// choose returns the ids of the microbatches to move, in order.
func (s *survey) choose(ctx context.Context, tx pgx.Tx) (ids []int64, err error) {
	for _, name := range s.Microbatches {
		id, err := schema.Microbatches.Lookup(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if len(ids) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(ids))), nil
	}
	cluster, err := schema.Clusters.Lookup(ctx, tx, s.From)
	if err == nil {
		err = tx.QueryRow(ctx, "SELECT ARRAY(SELECT id FROM _users_of('stream_clusters', $1))", cluster).Scan(&ids)
	}
	if err == nil && len(ids) == 0 {
		err = fmt.Errorf("no microbatch reads cluster %s", s.From)
	}
	return ids, err
}

func (s *survey) read(ctx context.Context, tx pgx.Tx) error {
	ids, err := s.choose(ctx, tx)
	if err != nil {
		return err
	}
	if s.cluster.ID, err = schema.Clusters.Lookup(ctx, tx, s.To); err != nil {
		return err
	}
	if err := tx.QueryRow(ctx, "SELECT cluster, hosts FROM stream_clusters WHERE id = $1", s.cluster.ID).Scan(&s.cluster.Name, &s.cluster.Hosts); err != nil {
		return err
	}
	for _, id := range ids {
		m, err := schema.ReadMicrobatch(ctx, tx, id)
		if err != nil {
			return err
		}
		if err := s.readJob(ctx, tx, m); err != nil {
			return fmt.Errorf("microbatch %s: %w", m.Name, schema.Explain(err))
		}
	}
	var staying []string
	err = tx.QueryRow(ctx, `
		SELECT ARRAY(SELECT format('Microbatch %s stays on cluster %s.', u.microbatch, c.cluster) FROM stream_clusters c, _users_of('stream_clusters', c.id) AS u
		             WHERE u.id <> ALL ($1) AND c.id IN (SELECT cluster FROM unnest($1::bigint[]) AS moving, _sources_of(moving)) AND c.id <> $2)`,
		ids, s.cluster.ID).Scan(&staying)
	s.Notes = append(s.Notes, staying...)
	return err
}

const selectActivity = `
SELECT EXISTS (SELECT FROM stream_rebuilds WHERE microbatch = $1 AND state <> 'done'), EXISTS (
    SELECT FROM stream_stints s JOIN stream_offsets o USING (microbatch, source_name, source_partition)
    LEFT JOIN (SELECT stint, max(end_offset) FROM stream_microbatch_history WHERE microbatch_id = $1 GROUP BY 1) AS h (id, last_offset) USING (id)
    WHERE microbatch = $1 AND ended_by IN ('reset', 'edit') AND (s.topic_id <> o.topic_id) IS NOT TRUE
      AND next_offset <> -1 AND next_offset < greatest(history_offset, last_offset + 1))`

func (s *survey) readJob(ctx context.Context, tx pgx.Tx, m *schema.Microbatch) error {
	foreign, err := s.Schema.ForeignSQL(ctx, tx, m)
	if err == nil {
		err = foreign.Check(s.TrustSQL)
	}
	if err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, "SELECT id, source, coalesce(topic_pattern, ''), partitions FROM _sources_of($1) ORDER BY id", m.ID)
	if m.Sources, err = pgx.CollectRows(rows, pgx.RowToStructByPos[schema.Source]); err != nil {
		return err
	}
	if len(m.Sources) == 0 {
		return pipeline.ErrNoSource
	}
	j := &job{names: map[string]string{}}
	if j.Pipeline, err = pipeline.Parse(m); err != nil {
		return err
	}
	if j.stored, err = schema.ReadPositions(ctx, tx, m.ID); err != nil {
		return err
	}
	if j.rejects, err = readRejects(ctx, tx, m); err != nil {
		return err
	}
	var rebuilding bool
	if err := tx.QueryRow(ctx, selectActivity, m.ID).Scan(&rebuilding, &j.rereading); err != nil {
		return err
	}
	for _, src := range m.Sources {
		j.sources = append(j.sources, s.renameSource(src))
	}
	switch renames := !slices.Equal(j.sources, m.Sources); {
	case rebuilding:
		s.refuse("microbatch %s is being rebuilt; let vkconf rebuild finish, or run it with --cancel", m.Name)
	case m.Cluster == s.cluster.Name && !renames:
		s.refuse("microbatch %s reads cluster %s already", m.Name, m.Cluster)
	case j.IsMirror() && renames:
		s.refuse("%s is a mirror, which knows its tables by their topics' names; copy the topics under the same names, as IdentityReplicationPolicy does", m.Name)
	default:
		s.jobs = append(s.jobs, j)
	}
	return nil
}

func (s *survey) renameTopic(topic string) string {
	return cmp.Or(s.Rename[topic], s.TopicPrefix+topic)
}

func (s *survey) renameSource(src schema.Source) schema.Source {
	switch {
	case src.Pattern == "":
		src.Name = s.renameTopic(src.Name)
	case s.TopicPrefix != "":
		pattern := regexp.QuoteMeta(s.TopicPrefix) + "(?:" + strings.TrimPrefix(src.Pattern, "^") + ")"
		if src.Name == src.Pattern {
			src.Name = pattern
		} else {
			src.Name = s.TopicPrefix + src.Name
		}
		src.Pattern = pattern
	}
	return src
}

// checkFlags refuses a topic or a partition that was named in vain, as after a typing mistake.
func (s *survey) checkFlags() {
	if len(s.refusals) > 0 {
		return
	}
	for _, topic := range slices.Sorted(maps.Keys(s.Rename)) {
		if !slices.ContainsFunc(s.jobs, func(j *job) bool { return j.reads(topic) }) {
			s.refuse("--rename names topic %s, which none of the microbatches reads", topic)
		}
	}
	users := map[source.Partition][]*Place{}
	for _, p := range s.Places {
		users[p.newKey()] = append(users[p.newKey()], p)
	}
	for key := range s.Offsets {
		differs := func(p *Place) bool { return show(p.Offset) != show(users[key][0].Offset) }
		if len(users[key]) == 0 {
			s.refuse("--offset names partition %s, which none of the microbatches would read; use the new cluster's names", key)
		} else if slices.ContainsFunc(users[key], differs) {
			s.refuse("--offset names partition %s, in which the microbatches have come to different offsets; move them one by one", key)
		}
	}
}

// reads reports whether a topic of the old cluster is among the sources.
func (j *job) reads(topic string) bool {
	return j.Input.Matches(topic) || slices.ContainsFunc(j.Sources, func(src schema.Source) bool { return src.Pattern == "" && src.Name == topic })
}

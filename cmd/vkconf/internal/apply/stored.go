package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// stored is what a config schema holds.
type stored struct {
	*config
	tables map[schema.Table]schema.Contents
	byID   map[*kind]map[int64]*object
}

// readStored works in a transaction that [schema.Schema.Transact] began.
func readStored(ctx context.Context, tx pgx.Tx, format Format) (s *stored, err error) {
	s = &stored{config: newConfig(format), byID: map[*kind]map[int64]*object{}}
	if s.tables, err = schema.ReadTables(ctx, tx); err != nil {
		return nil, err
	}
	for _, k := range kinds {
		s.byID[k] = map[int64]*object{}
		for _, row := range s.tables[k.table].Rows {
			if err := s.addRow(k, row); err != nil {
				return nil, err
			}
		}
		s.objects[k] = byName(s.objects[k])
	}
	for _, row := range s.tables[schema.SourceMap].Rows {
		m, source := s.linked(microbatches, row, "microbatch"), s.linked(sources, row, "source")
		m.cluster, m.sources, source.users = source.cluster, append(m.sources, source), append(source.users, m)
	}
	for _, row := range s.tables[schema.Order].Rows {
		m := s.linked(microbatches, row, "microbatch")
		m.after = append(m.after, s.linked(microbatches, row, "after"))
	}
	return s, nil
}

func text(row schema.Row, column string) string {
	if row[column] == nil {
		return ""
	}
	return *row[column]
}

func number(row schema.Row, column string) int64 {
	n, _ := strconv.ParseInt(text(row, column), 10, 64) // the column's type has checked it
	return n
}

func (s *stored) linked(k *kind, row schema.Row, column string) *object {
	return s.byID[k][number(row, column)]
}

func (s *stored) addRow(k *kind, row schema.Row) error {
	o := &object{kind: k, id: number(row, "id"), name: text(row, k.nameColumn), values: map[string]string{}}
	switch k {
	case sources:
		o.cluster = s.linked(clusters, row, "cluster")
	case targets:
		o.table = loadspec.Table{Schema: text(row, "target_schema"), Name: text(row, "target_table")}
		o.name = o.table.Quoted()
	case microbatches:
		o.target, o.loadSpec = s.linked(targets, row, "target"), s.linked(loadSpecs, row, "load_spec")
		o.table, o.target.users, o.loadSpec.users = o.target.table, append(o.target.users, o), append(o.loadSpec.users, o)
	case exports:
		o.cluster = s.linked(clusters, row, "cluster")
		o.table = loadspec.Table{Schema: text(row, "table_schema"), Name: text(row, "table_name")}
	}

	defaults, known := s.tables[k.table].Defaults, append([]string{"id", k.nameColumn}, k.otherColumns...)
	for _, option := range s.format[k] {
		if known = append(known, option.Column); row[option.Column] != nil || defaults[option.Column] != nil {
			o.values[option.Flag] = fromColumn(option, text(row, option.Column))
		}
	}
	for _, column := range slices.Sorted(maps.Keys(row)) {
		if !slices.Contains(known, column) && text(row, column) != text(defaults, column) {
			return fmt.Errorf("%s sets the option %s, which this vkconf does not know; use a newer vkconf", o, column)
		}
	}
	s.dropDefaults(o)
	s.byID[k][o.id] = s.add(o)
	return nil
}

// dropDefaults keeps the parser, which a file must name, and a source's partitions, whose default is Kafka's count.
func (s *stored) dropDefaults(o *object) {
	defaults := s.tables[o.kind.table].Defaults
	for _, option := range s.format[o.kind] {
		value := o.values[option.Flag]
		isDefault := value == "" && option.EmptyIsNull || defaults[option.Column] != nil && value == fromColumn(option, text(defaults, option.Column))
		if isDefault && option.Flag != "parser" && option.Flag != "partitions" {
			delete(o.values, option.Flag)
		}
	}
}

// autoSync is true if a scheduler's sources only copy their number of partitions from Kafka.
func autoSync(scheduler *object) bool { return scheduler.values["auto-sync"] != "false" }

// fold finds the objects that need no entry of their own in a file.
func (s *stored) fold(autoSync bool) {
	for _, o := range s.objects[sources] {
		if autoSync || o.pattern() != "" {
			delete(o.values, "partitions")
		}
		o.implied = len(o.users) > 0 && (len(o.values) == 0 || len(o.values) == 1 && o.pattern() == o.name)
	}
	for _, o := range s.objects[targets] {
		o.implied = len(o.users) > 0 || o.table == pipeline.MirrorTarget
	}
	for _, o := range s.objects[loadSpecs] {
		o.implied = len(o.users) == 1 && o.users[0].name == o.name
	}
}

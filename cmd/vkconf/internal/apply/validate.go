package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// The values of --validation-type, besides ERROR.
const (
	warn = "WARN"
	skip = "SKIP"
)

// invalid reports a failed check as --validation-type says.
func (r *run) invalid(o *object, key string, err error) {
	if err == nil {
		return
	}
	if syntax, ok := errors.AsType[*loadspec.SyntaxError](err); ok {
		for _, option := range pipeline.Options() {
			if option.Column == syntax.Part {
				key = option.Key()
			}
		}
	}
	if r.Validation == warn {
		r.env.Warn(mistake{r.file.path, fmt.Sprintf("%s: %v", o.owner(), err), o.lineOf(key)}.Error())
	} else {
		r.file.about(o, key, "%v", err)
		r.failedValidation = true
	}
}

// needsCheck is false for changes that are never refused, such as a pause.
func (r *run) needsCheck(o *object) bool {
	return o.stored == nil || o.changesKey("table", "load_spec") || o.changesKey(sourceKeys...) ||
		slices.ContainsFunc(r.file.format[o.kind], func(option pipeline.Option) bool { return option.Validated && o.changesKey(option.Key()) })
}

// connection is to a cluster that has answered, unless err is set.
type connection struct {
	*kafkatool.Env
	err error
}

// connect uses the Kafka settings of the cluster's first pipeline, since its login may be only there.
func (r *run) connect(ctx context.Context, cluster *object) (*kafkatool.Env, error) {
	if known, asked := r.connections[cluster]; asked {
		return known.Env, known.err
	}
	var conf map[string]string
	if i := slices.IndexFunc(r.file.objects[microbatches], func(m *object) bool { return m.cluster == cluster }); i >= 0 {
		if in, err := pipeline.ParseInput(&schema.Microbatch{Stored: pipeline.Values(r.file.objects[microbatches][i].loadSpec.values).Stored()}); err == nil {
			conf = in.Conf
		}
	}
	var c connection
	kafka, err := r.env.Kafka.Connect(cluster.name, flagvalue.Split(cluster.values["hosts"]), conf)
	if c.err = err; err == nil {
		c.Env = &kafkatool.Env{Cluster: kafka}
		_, c.err = kafka.Brokers(ctx)
	}
	r.connections[cluster] = c
	r.invalid(cluster, "hosts", c.err)
	return c.Env, c.err
}

// checkKafka comes before anything is written, so that a slow broker holds up no load.
func (r *run) checkKafka(ctx context.Context) {
	for _, cluster := range r.file.objects[clusters] {
		if r.needsCheck(cluster) {
			_, _ = r.connect(ctx, cluster) // it reports its error
		}
	}
	for _, source := range r.file.objects[sources] {
		if r.needsCheck(source) && source.pattern() == "" && source.values["enabled"] == "" {
			if kafka, err := r.connect(ctx, source.cluster); err == nil {
				r.invalid(source, "partitions", checkTopic(ctx, kafka, source))
			}
		}
	}
}

// checkTopic also supplies a new source's count of partitions.
func checkTopic(ctx context.Context, kafka *kafkatool.Env, source *object) error {
	topics, err := kafka.Cluster.Topics(ctx, source.name)
	if err != nil {
		return err
	}
	actual := len(topics[0].Partitions)
	if stated, _ := strconv.Atoi(source.values["partitions"]); stated > actual {
		return fmt.Errorf("partitions is %d, but topic %s has %d", stated, source.name, actual)
	}
	source.values["partitions"] = cmp.Or(source.values["partitions"], strconv.Itoa(actual))
	return nil
}

// checkGroups finds the groups that a pipeline is to take over from while they still consume.
func (r *run) checkGroups(ctx context.Context) (busy []func()) {
	for _, m := range r.file.objects[microbatches] {
		name, takesOver := strings.CutPrefix(m.values["start"], "group:")
		if !takesOver || !m.changesKey("start", "enabled") || m.values["enabled"] == "false" || m.cluster == nil || r.hasStarted(m.id) {
			continue
		}
		kafka, err := r.connect(ctx, m.cluster)
		if err != nil {
			continue
		}
		switch group, err := kafka.ReadGroup(ctx, name); {
		case err != nil:
			r.invalid(m, "start", err)
		case len(group.Members) > 0:
			busy = append(busy, func() {
				if !r.hasStarted(m.id) { // else it has come back with its own offsets
					r.refuse(m, "start", fmt.Sprintf("group %s is still consuming, so what it reads from now on would be loaded twice", name), "stop it first")
				}
			})
		case len(group.Offsets) == 0:
			r.env.Warn(fmt.Sprintf("group %s has no offsets, so %s will halt at its start", name, m))
		}
	}
	return busy
}

// checkTables parses what has changed, and tries it on its table. It needs the session's own search path, as a batch has.
func (r *run) checkTables(ctx context.Context) error {
	ids := map[int64]*object{} // the microbatches to try, each with the object to blame
	for _, spec := range r.file.objects[loadSpecs] {
		if !r.needsCheck(spec) {
			continue
		}
		err := r.editor.CheckLoadSpec(schema.LoadSpec{Name: spec.name, Stored: pipeline.Values(spec.values).Stored()})
		if r.invalid(spec, cmp.Or(firstChanged(spec, "parser_parameters", "filters", "uds_kv_parameters"), "parser"), errors.Unwrap(err)); err != nil {
			for _, m := range spec.users {
				ids[m.id] = nil // it would only report the same error
			}
			continue
		}
		for _, m := range spec.users {
			ids[m.id] = m
		}
		for _, old := range cmp.Or(spec.stored, &object{}).users {
			if r.staysOutside(old) {
				ids[old.id] = spec
			}
		}
	}
	for _, m := range slices.Concat(r.file.objects[microbatches], r.outside) {
		blamed, listed := ids[m.id]
		if !listed && m.line > 0 && r.needsCheck(m) {
			blamed = m
		}
		if blamed != nil && m.kind == microbatches {
			if err := r.rehearse(ctx, m.id, blamed); err != nil {
				return err
			}
		}
	}
	for _, e := range r.file.objects[exports] {
		if e.changesKey("table") {
			r.invalid(e, "table", pgx.BeginFunc(ctx, r.tx, func(tx pgx.Tx) error { return export.Check(ctx, tx, e.table.Schema, e.table.Name) }))
		}
	}
	return nil
}

func firstChanged(o *object, keys ...string) string {
	if i := slices.IndexFunc(keys, func(key string) bool { return o.changesKey(key) }); i >= 0 {
		return keys[i]
	}
	return ""
}

func (r *run) rehearse(ctx context.Context, id int64, blamed *object) error {
	var m *schema.Microbatch
	err := r.inSchema(ctx, func(tx pgx.Tx) (err error) {
		m, err = schema.ReadMicrobatch(ctx, tx, id)
		return err
	})
	if err != nil {
		return err
	}
	if err = r.editor.Check(ctx, r.tx, m); blamed.kind == microbatches {
		err = errors.Unwrap(err) // without its name, which the mistake has
	}
	r.invalid(blamed, "", err)
	return ctx.Err()
}

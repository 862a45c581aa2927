package scheduler

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/internal/load"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// Check returns a microbatch's spec, or what is wrong with its config as far
// as that shows without a database or a broker.
func Check(m *schema.Microbatch) (*loadspec.Spec, error) {
	j, err := newJob(m)
	if err != nil {
		return nil, err
	}
	return j.spec, nil
}

// job is a microbatch whose config has been parsed.
type job struct {
	*schema.Microbatch
	spec      *loadspec.Spec
	kafkaConf map[string]string
	timetable *timetable // nil without a cron
	patterns  []*regexp.Regexp
}

func newJob(m *schema.Microbatch) (*job, error) {
	j, err := readJob(m)
	if err != nil {
		return nil, err
	}
	return j, load.Check(j.spec)
}

// readJob leaves the parser unchecked, which is enough to find the topics.
func readJob(m *schema.Microbatch) (_ *job, err error) {
	j := &job{Microbatch: new(*m)}
	if j.spec, err = m.Stored.Spec(); err != nil {
		return nil, err
	}
	if err := j.readSourceParameters(); err != nil {
		return nil, err
	}
	if m.Cron != "" {
		if j.timetable, err = parseTimetable(m.Cron); err != nil {
			return nil, fmt.Errorf("cron %q: %w", m.Cron, err)
		}
	}
	for _, s := range m.Sources {
		if s.Pattern == "" {
			continue
		}
		pattern, err := regexp.Compile(s.Pattern)
		if err != nil {
			return nil, fmt.Errorf("the topic pattern of source %s: %w", s.Name, err)
		}
		pattern.Longest()
		j.patterns = append(j.patterns, pattern)
	}
	return j, nil
}

func (j *job) readSourceParameters() error {
	r := params.Read(j.spec.Source)
	j.kafkaConf = map[string]string{}
	for _, name := range []string{"kafka_topic_conf", "kafka_conf", "kafka_conf_secret"} {
		conf, err := settings.ParseKafkaConf(r.String(name, ""))
		if err != nil {
			r.Refuse(name, "is wrong: "+err.Error())
		}
		maps.Copy(j.kafkaConf, conf)
	}
	j.Group = r.String("group_id", j.Group)
	j.MessageMaxBytes = int(r.Count("message_max_bytes", int64(j.MessageMaxBytes)))
	for _, withoutEffect := range []string{"executionparallelism", "eof_timeout", "stop_on_eof", "fail_on_conf_parse_error"} {
		r.Lookup(withoutEffect)
	}
	return r.Finish()
}

// matches reports whether a pattern matches the whole of a topic's name.
func (j *job) matches(topic string) bool {
	return slices.ContainsFunc(j.patterns, func(p *regexp.Regexp) bool { return p.FindString(topic) == topic })
}

// followed reports whether a topic would have been taken up before, had it existed.
func (j *job) followed(topic string) bool {
	return slices.ContainsFunc(j.patterns, func(p *regexp.Regexp) bool {
		return slices.Contains(j.FollowedPatterns, p.String()) && p.FindString(topic) == topic
	})
}

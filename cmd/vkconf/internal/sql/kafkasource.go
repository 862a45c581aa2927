package sql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

// The starts that are not offsets.
const (
	fromEnd      = -1
	fromOldest   = -2
	fromPosition = -3
)

// everyPartition is the partition number for *.
const everyPartition = -1

// kafkaSource holds the parameters of a KafkaSource call.
type kafkaSource struct {
	address
	stream []source.Range
	// group is empty when progress is not to be reported.
	group string
	// namesGroup is false if group is only the default.
	namesGroup           bool
	duration, eofTimeout time.Duration
	stopOnEOF            bool
	startTime, endTime   time.Time
	messageMaxBytes      int64
	// zoneless holds those of the times that were written with no offset, by parameter.
	zoneless map[string]time.Time
}

// address is how to reach a cluster.
type address struct {
	brokers []string
	conf    map[string]string
}

func (s *session) readKafkaSource(call loadspec.Call, database string) (*kafkaSource, error) {
	if !strings.EqualFold(call.Name, "KafkaSource") {
		return nil, params.Unknown("source", call.Name, []string{"KafkaSource"})
	}
	r := params.Read(call)
	k := &kafkaSource{
		address:         address{brokerList(r.String("brokers", defaultBrokers)), s.readConf(r)},
		stream:          readStream(r),
		group:           r.String("group_id", "vkconf-"+database),
		duration:        readInterval(r, "duration"),
		eofTimeout:      readInterval(r, "eof_timeout"),
		zoneless:        map[string]time.Time{},
		messageMaxBytes: r.Count("message_max_bytes", 0),
	}
	k.startTime, k.endTime = k.readTime(r, "start_timestamp"), k.readTime(r, "end_timestamp")
	_, timed := r.Lookup("duration")
	_, waits := r.Lookup("eof_timeout")
	k.stopOnEOF = r.Bool("stop_on_eof", waits)
	r.Count("executionparallelism", 0) // every broker is read at once anyway

	if timed && k.duration == 0 {
		r.Refuse("duration", "must be more than zero; leave it out for no limit")
	}
	_, k.namesGroup = r.Lookup("group_id")
	k.check(r)
	return k, r.Finish()
}

func (k *kafkaSource) check(r *params.Reader) {
	for _, item := range k.stream {
		switch {
		case (item.End == source.NoEnd) != (k.stream[0].End == source.NoEnd):
			r.Refuse("stream", "must give an end offset for every partition or for none")
		case item.End == source.NoEnd && !k.stopOnEOF && k.duration == 0 && k.endTime.IsZero():
			r.Refuse("stream", "would never end; add stop_on_eof=true, a duration, an end_timestamp or end offsets")
		case item.Start == fromPosition && k.group == "":
			r.Refuse("group_id", "must name a group, or be left out, when stream starts at -3")
		case item.Start >= fromEnd && !k.startTime.IsZero():
			r.Refuse("start_timestamp", "needs -2 or -3 as the start in stream")
		}
	}
	switch {
	case k.startTime.After(time.Now()):
		r.Refuse("start_timestamp", "is in the future, where no offset can be looked up")
	case k.endTime.IsZero():
	case k.endTime.Before(k.startTime):
		r.Refuse("end_timestamp", "is before start_timestamp")
	case k.endTime.After(time.Now()) && (!k.stopOnEOF || k.eofTimeout > 0):
		r.Refuse("end_timestamp", "is in the future; to load what is there now, give stop_on_eof=true and no eof_timeout")
	}
}

const defaultBrokers = "localhost:9092"

func brokerList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

// readConf merges the librdkafka settings. Those read later win.
func (s *session) readConf(r *params.Reader) map[string]string {
	r.Bool("fail_on_conf_parse_error", true) // to go on without the settings could mean going without TLS
	conf := s.tlsSettings()
	for _, name := range []string{"kafka_topic_conf", "kafka_conf", "kafka_conf_secret"} {
		more, err := settings.ParseKafkaConf(r.String(name, ""))
		if err != nil {
			r.Refuse(name, "cannot be read: "+err.Error())
		}
		maps.Copy(conf, more)
	}
	return conf
}

func readStream(r *params.Reader) (stream []source.Range) {
	const form = "topic|partition|start or topic|partition|start|end"
	for item := range strings.SplitSeq(r.String("stream", ""), ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		parsed, ok := parseStreamItem(item)
		if !ok {
			r.Refuse("stream", fmt.Sprintf("has %.100q; write %s, where partition is a number or *, start is an offset, "+
				"-1 (the end), -2 (the oldest) or -3 (where the last load ended), and end is an offset no less than start", item, form))
		}
		stream = append(stream, parsed)
	}
	if len(stream) == 0 {
		r.Refuse("stream", "must list what to load, as "+form)
	}
	return stream
}

func parseStreamItem(item string) (r source.Range, ok bool) {
	fields := strings.Split(item, "|")
	if len(fields) != 3 && len(fields) != 4 {
		return r, false
	}
	r = source.Range{End: source.NoEnd, LeaderEpoch: -1}
	r.Topic, r.Number = strings.TrimSpace(fields[0]), everyPartition
	ok = r.Topic != ""
	number := func(text string, least int64, bits int) int64 {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, bits)
		ok = ok && err == nil && n >= least
		return n
	}
	if strings.TrimSpace(fields[1]) != "*" {
		r.Number = int32(number(fields[1], 0, 32))
	}
	r.Start = number(fields[2], fromPosition, 64)
	if len(fields) == 4 {
		r.End = number(fields[3], max(0, r.Start), 64)
	}
	return r, ok
}

func readInterval(r *params.Reader, name string) time.Duration {
	text, given := r.Lookup(name)
	if !given {
		return 0
	}
	length, err := loadspec.ParseInterval(text)
	if err != nil {
		r.Refuse(name, err.Error())
	}
	return length
}

// readTime reads an ISO 8601 time, which is in UTC unless it has an offset.
func (k *kafkaSource) readTime(r *params.Reader, name string) time.Time {
	text, given := r.Lookup(name)
	if !given {
		return time.Time{}
	}
	local, inUTC := strings.CutSuffix(strings.ToUpper(strings.TrimSpace(text)), " UTC")
	spaced := strings.Replace(local, "T", " ", 1)
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07"} {
			if at, err := time.Parse(time.DateOnly+clock+zone, spaced); err == nil && at.Year() >= 1970 {
				if zone == "" && !inUTC {
					k.zoneless[name] = at
				}
				return at
			}
		}
	}
	r.Refuse(name, fmt.Sprintf("must be a time from 1970 on, such as '2024-03-31 14:00:00+02', not %.100q", text))
	return time.Time{}
}

// refuseAmbiguousTimes refuses a time with no offset that the session's SQL would read as another instant.
func (s *session) refuseAmbiguousTimes(ctx context.Context, k *kafkaSource) error {
	for _, name := range slices.Sorted(maps.Keys(k.zoneless)) {
		var zone string
		var differs bool
		err := s.conn.QueryRow(ctx, "SELECT current_setting('TimeZone'), extract(timezone FROM $1::timestamptz) <> 0", k.zoneless[name]).Scan(&zone, &differs)
		if err != nil {
			return err
		}
		if differs {
			return fmt.Errorf("KafkaSource: %s has no offset from UTC, and the session's time zone is %s; end it with an offset such as +02, or with UTC", name, zone)
		}
	}
	return nil
}

// currentDatabase asks the server, since a pooler may give it another name.
func (s *session) currentDatabase(ctx context.Context) (name string, err error) {
	err = s.conn.QueryRow(ctx, "SELECT current_database()").Scan(&name)
	return name, err
}

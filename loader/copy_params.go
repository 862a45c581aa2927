package loader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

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

// sourceParams holds the parameters of a KafkaSource call.
type sourceParams struct {
	settings.Source
	brokers []string
	stream  []source.Range
	// namesGroup is false if Group is only the default.
	namesGroup           bool
	duration, eofTimeout time.Duration
	stopOnEOF            bool
	startTime, endTime   time.Time
	// zoneless holds the times that were written with no offset, by parameter.
	zoneless map[string]time.Time
}

func readSourceParams(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec) (*sourceParams, error) {
	var database string // from the server, since a pooler may use another name
	switch err := tx.QueryRow(ctx, "SELECT current_database()").Scan(&database); {
	case err != nil:
		return nil, err
	case spec.Database != "" && spec.Database != database:
		return nil, fmt.Errorf("the COPY names database %s, but the connection is to %s", spec.Database, database)
	case !strings.EqualFold(spec.Source.Name, "KafkaSource"):
		return nil, params.Unknown("source", spec.Source.Name, []string{"KafkaSource"})
	}
	r := params.Read(spec.Source)
	k := &sourceParams{
		Source:     settings.ReadSource(r, "vkconf-"+database, 0),
		brokers:    settings.ReadBrokers(r),
		stream:     readStream(r),
		duration:   readInterval(r, "duration"),
		eofTimeout: readInterval(r, "eof_timeout"),
		zoneless:   map[string]time.Time{},
	}
	k.startTime, k.endTime = k.readTime(r, "start_timestamp"), k.readTime(r, "end_timestamp")
	_, k.namesGroup = r.Lookup("group_id")
	_, waits := r.Lookup("eof_timeout")
	k.stopOnEOF = r.Bool("stop_on_eof", waits)
	if _, timed := r.Lookup("duration"); timed && k.duration == 0 {
		r.Refuse("duration", "must be more than zero; leave it out for no limit")
	}
	k.check(r)
	if err := r.Finish(); err != nil {
		return nil, err
	}
	return k, k.refuseAmbiguousTimes(ctx, tx)
}

// connector returns a function that opens the cluster. The COPY and the commit
// of its group each open their own, so that a result holds nothing to close.
func (k *sourceParams) connector(options CopyOptions) func() (*source.Cluster, error) {
	return func() (*source.Cluster, error) {
		if options.Connect != nil {
			return options.Connect(k.brokers, k.Conf)
		}
		return source.Connect(source.Config{Brokers: k.brokers, Settings: k.Conf, Warn: options.Notice})
	}
}

func (k *sourceParams) resumes() bool {
	return slices.ContainsFunc(k.stream, func(r source.Range) bool { return r.Start == fromPosition })
}

func (k *sourceParams) check(r *params.Reader) {
	for _, item := range k.stream {
		switch {
		case (item.End == source.NoEnd) != (k.stream[0].End == source.NoEnd):
			r.Refuse("stream", "must give an end offset for every partition or for none")
		case item.End == source.NoEnd && !k.stopOnEOF && k.duration == 0 && k.endTime.IsZero():
			r.Refuse("stream", "would never end; add stop_on_eof=true, a duration, an end_timestamp or end offsets")
		case item.Start == fromPosition && k.Group == "":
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

func (k *sourceParams) readTime(r *params.Reader, name string) time.Time {
	text, given := r.Lookup(name)
	if !given {
		return time.Time{}
	}
	at, hasZone, err := loadspec.ParseTimestamp(text)
	if err != nil || at.Year() < 1970 {
		r.Refuse(name, fmt.Sprintf("must be a time from 1970 on, such as '2024-03-31 14:00:00+02', not %.100q", text))
	} else if !hasZone {
		k.zoneless[name] = at
	}
	return at
}

// refuseAmbiguousTimes refuses a time with no offset that the session's SQL would read as another instant.
func (k *sourceParams) refuseAmbiguousTimes(ctx context.Context, tx pgx.Tx) error {
	for _, name := range slices.Sorted(maps.Keys(k.zoneless)) {
		var zone string
		var differs bool
		err := tx.QueryRow(ctx, "SELECT current_setting('TimeZone'), extract(timezone FROM $1::timestamptz) <> 0", k.zoneless[name]).Scan(&zone, &differs)
		if err != nil {
			return err
		}
		if differs {
			return fmt.Errorf("KafkaSource: %s has no offset from UTC, and the session's time zone is %s; end it with an offset such as +02, or with UTC", name, zone)
		}
	}
	return nil
}

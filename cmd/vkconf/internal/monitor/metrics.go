package monitor

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("vkconf_"+name, help, labels, nil)
}

type freshnessMetrics struct{ offsets, seconds, loadedThrough *prometheus.Desc }

func describeFreshness(prefix string, labels ...string) freshnessMetrics {
	return freshnessMetrics{
		describe(prefix+"lag_offsets", "Offsets still to load. Absent if unknown.", labels...),
		describe(prefix+"lag_seconds", "The age of the oldest message not yet loaded. Absent if unknown.", labels...),
		describe(prefix+"loaded_through_timestamp_seconds", "All that reached Kafka before this time is loaded. Absent if unknown.", labels...),
	}
}

var (
	buildInfo  = describe("build_info", "1, with the version as a label.", "version")
	leader     = describe("leader", "1 if this instance loads, 0 if it stands by.")
	reporter   = describe("reporter", "1 on the one instance that gives the figures of the microbatches and exports.")
	databaseUp = describe("database_up", "1 if this instance can read the status. At 0 it gives no figures.")

	microbatchState = describe("microbatch_state", "1 for the state that it is in, 0 for the others.", "microbatch", "state")
	rowsLoaded      = describe("rows_loaded_total", "Records loaded, by all instances.", "microbatch")
	rowsRejected    = describe("rows_rejected_total", "Records rejected, by all instances.", "microbatch")
	rowsSkipped     = describe("rows_skipped_total", "Records and empty messages that a rule skipped.", "microbatch")
	valuesAltered   = describe("values_altered_total", "Values that a rule cut, stripped or made NULL.", "microbatch")
	lastCommit      = describe("last_commit_timestamp_seconds", "When its last batch was written.", "microbatch")

	microbatchHealth  = describe("microbatch_health", "1 for the health that it has, 0 for the others.", "microbatch", "health")
	microbatchProblem = describe("microbatch_problem", "1, with the code of the cause, unless it is ok or paused.", "microbatch", "health", "code")
	microbatchLag     = describeFreshness("", "microbatch")
	partitionLag      = describeFreshness("partition_", "microbatch", "topic", "partition")

	rejectsOpen    = describe("rejects_open", "Rejects that have not been replayed or deleted. Absent if unknown.", "microbatch")
	rejectsInARow  = describe("rejects_in_a_row", "Records rejected since the last batch that had a valid one.", "microbatch")
	rejectsRising  = describe("rejects_rising", "1 for ten minutes after it rejected at least 10 records, and 1%, within five.", "microbatch")
	vanishedFields = describe("vanished_fields", "Fields that used to fill columns, and that the records no longer have.", "microbatch")
	fieldVanished  = describe("field_vanished", "1 for each of those fields.", "microbatch", "field")

	mirrorTransactional = describe("mirror_transactional", "1 if a mirror's readers see only states that its source had.", "microbatch")
	mirrorSourceTime    = describe("mirror_source_timestamp_seconds", "When the source committed the latest change that it has applied.", "microbatch")

	exportState  = describe("export_state", "1 for the state that it is in, 0 for the others.", "export", "state")
	exportSent   = describe("export_rows_sent_total", "Rows sent to Kafka, by all instances.", "export")
	exportFailed = describe("export_rows_failed", "Rows in the outbox that cannot be sent.", "export")

	exportHealth  = describe("export_health", "1 for the health that it has, 0 for the others.", "export", "health")
	exportProblem = describe("export_problem", "1, with the code of the cause, unless it is ok or paused.", "export", "health", "code")
	exportLag     = describe("export_lag_rows", "Rows in the outbox. Absent if unknown.", "export")
	exportLagAge  = describe("export_lag_seconds", "The oldest of them has waited at least this long. Absent if unknown.", "export")
)

var (
	microbatchStates = []string{"running", "waiting", "retrying", "halted", "scheduled", "finished", "starting", "paused", "stopped"}
	exportStates     = []string{"running", "holding", "waiting", "retrying", "halted", "starting", "paused", "stopped"}
)

// collector answers a scrape from the latest sample.
type collector struct{ *Server }

// Describe sends nothing, since the series come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, standing, current := emitter(metrics), c.probe.Standing(), c.current()
	out.gauge(buildInfo, 1, c.Version)
	out.flag(leader, standing.Leading)
	out.flag(reporter, standing.Senior)
	out.flag(databaseUp, current.failure == nil)
	// The totals are the schema's. If every instance gave them, a sum would count them twice.
	if !standing.Senior || current.failure != nil {
		return
	}
	for _, m := range current.status.Microbatches {
		out.microbatch(m)
	}
	if !current.partitionsCut { // the worst would be other series at each scrape
		for _, p := range current.partitions {
			out.freshness(partitionLag, p.freshness, p.Microbatch, p.Topic, strconv.Itoa(int(p.Partition)))
		}
	}
	for _, m := range current.mirrors {
		if out.flag(mirrorTransactional, m.Transactional, m.Name); m.SourceSeconds != nil {
			out.gauge(mirrorSourceTime, *m.SourceSeconds, m.Name)
		}
	}
	for _, e := range current.status.Exports {
		for _, state := range exportStates {
			out.flag(exportState, e.State == state, e.Name, state)
		}
		out.counter(exportSent, e.Sent, e.Name)
		out.gauge(exportFailed, float64(e.Failed), e.Name)
		out.health(exportHealth, exportProblem, e.condition, e.Name)
		ifKnown(out, exportLag, e.Lag, e.Name)
		ifKnown(out, exportLagAge, e.LagSeconds, e.Name)
	}
}

type emitter chan<- prometheus.Metric

func (out emitter) microbatch(m microbatch) {
	for _, state := range microbatchStates {
		out.flag(microbatchState, m.State == state, m.Name, state)
	}
	out.counter(rowsLoaded, m.Loaded, m.Name)
	out.counter(rowsRejected, m.Rejected, m.Name)
	out.counter(rowsSkipped, m.Skipped, m.Name)
	out.counter(valuesAltered, m.Altered, m.Name)
	out.timestamp(lastCommit, m.LastCommit, m.Name)
	out.health(microbatchHealth, microbatchProblem, m.condition, m.Name)
	out.freshness(microbatchLag, m.freshness, m.Name)
	ifKnown(out, rejectsOpen, m.OpenRejects, m.Name)
	out.gauge(rejectsInARow, float64(m.RejectsInARow), m.Name)
	out.flag(rejectsRising, m.RejectsRising, m.Name)
	out.gauge(vanishedFields, float64(len(m.VanishedFields)), m.Name)
	for _, field := range m.VanishedFields {
		out.gauge(fieldVanished, 1, m.Name, field)
	}
}

func (out emitter) health(desc, problem *prometheus.Desc, c condition, name string) {
	for _, h := range healths {
		out.flag(desc, c.Health == h, name, string(h))
	}
	if c.HealthCode != nil {
		out.gauge(problem, 1, name, string(c.Health), string(*c.HealthCode))
	}
}

func (out emitter) freshness(descs freshnessMetrics, f freshness, labels ...string) {
	ifKnown(out, descs.offsets, f.Lag, labels...)
	ifKnown(out, descs.seconds, f.LagSeconds, labels...)
	out.timestamp(descs.loadedThrough, f.LoadedThrough, labels...)
}

func ifKnown[N int64 | float64](out emitter, desc *prometheus.Desc, value *N, labels ...string) {
	if value != nil {
		out.gauge(desc, float64(*value), labels...)
	}
}

func (out emitter) timestamp(desc *prometheus.Desc, t *time.Time, labels ...string) {
	if t != nil {
		out.gauge(desc, float64(t.UnixMicro())/1e6, labels...)
	}
}

func (out emitter) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (out emitter) counter(desc *prometheus.Desc, value int64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func (out emitter) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	out.gauge(desc, value, labels...)
}

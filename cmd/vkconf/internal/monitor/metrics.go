package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("vkconf_"+name, help, labels, nil)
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
	microbatchLag   = describe("lag_offsets", "Offsets still to load; a lower bound unless it is running. Absent if unknown.", "microbatch")
	partitionsLag   = describe("partition_lag_offsets", "The same for a partition.", "microbatch", "topic", "partition")

	mirrorTransactional = describe("mirror_transactional", "1 if a mirror's readers see only states that its source had.", "microbatch")
	mirrorSourceTime    = describe("mirror_source_timestamp_seconds", "When the source committed the latest change that it has applied.", "microbatch")

	exportState  = describe("export_state", "1 for the state that it is in, 0 for the others.", "export", "state")
	exportSent   = describe("export_rows_sent_total", "Rows sent to Kafka, by all instances.", "export")
	exportFailed = describe("export_rows_failed", "Rows in the outbox that cannot be sent.", "export")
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
	running := map[string]bool{}
	for _, m := range current.status.Microbatches {
		running[m.Name] = !m.LagIsStale
		out.microbatch(m)
	}
	for _, p := range current.partitions {
		if running[p.Microbatch] || p.Lag > 0 {
			out.gauge(partitionsLag, float64(p.Lag), p.Microbatch, p.Topic, p.Partition)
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
	if m.Lag != nil {
		out.gauge(microbatchLag, float64(*m.Lag), m.Name)
	}
	if m.LastCommit != nil {
		out.gauge(lastCommit, float64(m.LastCommit.UnixNano())/float64(time.Second), m.Name)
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

package move

import (
	"fmt"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/source"
)

// Report is what a move found.
type Report struct {
	Places []*Place
	Notes  []string
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Place is where a microbatch goes on in one partition.
type Place struct {
	Microbatch string `json:"microbatch"`
	// Topic is empty for a partition that only the new cluster has.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	// Offset is the next to load in the old cluster, and NewOffset in the new. Each is nil if it is not known.
	Offset    *int64 `json:"next_offset"`
	NewTopic  string `json:"new_topic"`
	NewOffset *int64 `json:"new_offset"`
	// LastLoaded is the timestamp of the message before the place.
	LastLoaded time.Time `json:"last_message_at,omitzero"`
	// Compared counts the messages around the place that are the same in both clusters.
	Compared int64 `json:"compared"`
	// Remark says what else is known of a place, and Doubt why there is none.
	Remark string `json:"remark,omitempty"`
	Doubt  string `json:"doubt,omitempty"`

	// shifted is true if a message before the place has another offset in the copy.
	shifted bool
	row     storedPlace
}

// storedPlace has columns of stream_offsets.
type storedPlace struct {
	Topic     string    `json:"source_name"`
	Partition int32     `json:"source_partition"`
	Next      int64     `json:"next_offset"`
	End       int64     `json:"log_end_offset"`
	TopicID   uuid.UUID `json:"topic_id,omitzero"`
	ClusterID string    `json:"cluster_id,omitempty"`
}

func (p *Place) oldKey() source.Partition {
	return source.Partition{Topic: p.Topic, Number: p.Partition}
}

func (p *Place) newKey() source.Partition {
	return source.Partition{Topic: p.NewTopic, Number: p.Partition}
}

// Print writes the places for people, or as JSON lines.
func (r *Report) Print(out io.Writer, asJSON bool) error {
	if asJSON || len(r.Places) == 0 {
		return output.JSONLines(out, r.Places...)
	}
	rows := [][]string{{"MICROBATCH", "TOPIC", "PARTITION", "NEXT OFFSET", "NEW TOPIC", "NEW OFFSET", "LAST MESSAGE", "COMPARED", "REMARK"}}
	for _, p := range r.Places {
		last, remark := "", p.Remark
		if !p.LastLoaded.IsZero() {
			last = p.LastLoaded.Format(timeLayout)
		}
		if p.Doubt != "" {
			remark = "in doubt"
		}
		rows = append(rows, []string{p.Microbatch, p.Topic, fmt.Sprint(p.Partition), show(p.Offset), p.NewTopic, show(p.NewOffset), last, fmt.Sprint(p.Compared), remark})
	}
	return output.Table(out, rows)
}

const timeLayout = "2006-01-02T15:04:05.000Z"

func show(offset *int64) string {
	if offset == nil {
		return ""
	}
	return fmt.Sprint(*offset)
}

package sink

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// search chooses the ranges to try in a chunk that holds refused rows which
// no screening found. It narrows down on the first of them, then starts again
// with a range as long as the last gap, so its cost is linear in the rows
// however dense the refusals are. The zero search tries everything at once.
type search struct {
	screenedEnd int  // the rows before this one have been screened
	screening   bool // the present attempt is the one that screens them
	splitEnd    int  // before this row, a message has failed as a whole
	// partitionedEnd is the row before which each has been given a partition, if it may have one.
	partitionedEnd int

	window    int // how many rows to try; 0 is all
	failedEnd int // a refused row lies before this one, if that is still ahead
	hint      int // the row that the server pointed at, or -1
	lastFound int
}

// next returns the end of the range to try at from.
func (s *search) next(from, to int) int {
	switch {
	case s.failedEnd > from && s.hint > from:
		return min(to, s.hint)
	case s.failedEnd > from && s.hint == from:
		return from + 1
	case s.failedEnd > from:
		return min(to, from+max(1, (s.failedEnd-from)/2))
	case s.window > 0:
		return min(to, from+s.window)
	default:
		return to
	}
}

// maxWindow only keeps the doubling from overflowing.
const maxWindow = 1 << 20

func (s *search) succeeded(end int) {
	if end > s.failedEnd {
		s.window = min(2*s.window, maxWindow)
	}
}

func (s *search) failed(end, hint int) {
	if s.hint >= end {
		hint = -1 // the last hint skipped an earlier refusal, so halve instead
	}
	s.failedEnd, s.hint = end, hint
}

func (s *search) hasScreened() bool { return s.screenedEnd > 0 }

func (s *search) found(row int) {
	s.window = max(1, 2*(row-s.lastFound-1))
	s.failedEnd, s.hint, s.lastFound = 0, -1, row
}

var firstNumber = regexp.MustCompile(`[0-9]+`)

// hintedRow returns the row that an error's "COPY t, line 2" points at, or -1.
// The server gives the line only as text. That is translated, and the line is not always
// the first bad one, so it only steers the search: a row is rejected when it has failed alone.
func (w *Writer) hintedRow(c *Chunk, refusal *pgconn.PgError) int {
	outermost := refusal.Where[strings.LastIndexByte(refusal.Where, '\n')+1:]
	_, position, inCopy := strings.Cut(outermost, w.table.name.Name)
	line, err := strconv.Atoi(firstNumber.FindString(position))
	if !inCopy || w.directColumns(c) == nil || err != nil || line < 1 || line > len(w.rows) {
		return -1
	}
	return w.rows[line-1]
}

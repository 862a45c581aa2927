package source

// laneHeap is a binary heap, with the lane whose message is next at the front.
type laneHeap []*lane

// precedes reports whether l's next message goes before other's.
func (l *lane) precedes(other *lane) bool {
	if overdue := l.head.Offset < l.overdue; overdue != (other.head.Offset < other.overdue) {
		return overdue
	}
	if l.head.Timestamp != other.head.Timestamp {
		return l.head.Timestamp < other.head.Timestamp
	}
	return l.rank < other.rank
}

func (h *laneHeap) push(l *lane) {
	*h = append(*h, l)
	for lanes, i := *h, len(*h)-1; i > 0 && l.precedes(lanes[(i-1)/2]); i = (i - 1) / 2 {
		lanes[i], lanes[(i-1)/2] = lanes[(i-1)/2], l
	}
}

func (h *laneHeap) pop() *lane {
	lanes, last := *h, len(*h)-1
	first := lanes[0]
	lanes[0], *h = lanes[last], lanes[:last]
	h.sink(0)
	return first
}

// second returns the lane that follows the first, or nil.
func (h laneHeap) second() *lane {
	if i := h.firstChild(0); i < len(h) {
		return h[i]
	}
	return nil
}

func (h laneHeap) firstChild(parent int) int {
	child := 2*parent + 1
	if child+1 < len(h) && h[child+1].precedes(h[child]) {
		return child + 1
	}
	return child
}

func (h laneHeap) sink(i int) {
	for child := h.firstChild(i); child < len(h) && h[child].precedes(h[i]); i, child = child, h.firstChild(child) {
		h[i], h[child] = h[child], h[i]
	}
}

func (h laneHeap) reorder() {
	for i := len(h)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}

package sink

// ChunkSize bounds the rows of a stream's nth chunk, from 0, and the messages that they keep alive. It is
// large enough that the round trips around a COPY are negligible. Keyed rows get more, since all the
// changes to a key within a chunk cost one write; but not at first, when the server is waiting.
func (l *Layout) ChunkSize(n int) int {
	if l.method.Keyed {
		return [...]int{2, 6, 12}[min(n, 2)] << 20
	}
	return 6 << 20
}

package loader

// Pending returns how many rows the next statement would be given, or was given if it failed.
func (s *Stream) Pending() int64 {
	if s.piece == nil {
		return 0
	}
	return int64(len(s.piece.chunk.Rows) - s.piece.written)
}

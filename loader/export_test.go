package loader

// Discard drops the piece that Wait has found, unwritten.
func (s *Stream) Discard() { s.finishPiece() }

package loader

// Discard drops the chunk that Wait has found, unwritten.
func (s *Stream) Discard() { s.finishChunk() }

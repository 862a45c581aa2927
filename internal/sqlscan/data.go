package sqlscan

import (
	"bufio"
	"errors"
	"io"
)

// CopyData writes the lines after the last statement, up to one that holds only
// \. or to the script's end: the rows of a COPY FROM STDIN.
func (s *Script) CopyData(to io.Writer) error {
	for s.scanner.peek(0) != eof && !s.scanner.sees("\n") {
		if token := s.scanner.scan(); token.Kind != blank {
			return errors.New("the rows of COPY FROM STDIN start on the next line, so nothing may follow it on its own")
		}
	}
	s.scanner.at = len(s.scanner.text)
	s.discard()

	out := bufio.NewWriterSize(to, 32<<10)
	for midLine := false; s.err == nil; {
		if s.in.Buffered() == 0 { // the next line may be long in coming
			_ = out.Flush()
		}
		line, err := s.in.ReadSlice('\n')
		if err == nil {
			s.start.Line++
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			s.err = err
		}
		if !midLine && (string(line) == "\\.\n" || string(line) == "\\.\r\n" || string(line) == `\.`) {
			break
		}
		if _, err := out.Write(line); err != nil { // also that of an earlier Flush
			return err
		}
		midLine = err != nil
	}
	if s.err != nil && !errors.Is(s.err, io.EOF) {
		return s.err
	}
	return out.Flush()
}

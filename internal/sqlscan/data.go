package sqlscan

import (
	"bufio"
	"errors"
	"io"
)

// Data returns the lines after the last statement, up to one that holds only
// \. or to the script's end: the rows of a COPY FROM STDIN. They must be read
// to their end before the next statement.
func (s *Script) Data() (io.Reader, error) {
	for s.scanner.peek(0) != eof && !s.scanner.sees("\n") {
		if token := s.scanner.scan(); token.Kind != blank {
			return nil, errors.New("the rows of COPY FROM STDIN start on the next line, so nothing may follow it on its own")
		}
	}
	if s.err != nil && !errors.Is(s.err, io.EOF) {
		return nil, s.err
	}
	s.scanner.at = len(s.scanner.text)
	s.discard()
	return &data{script: s, ended: s.err != nil}, nil
}

type data struct {
	script *Script
	// unread is what is left of a line, or of a part of one if midLine.
	unread  []byte
	midLine bool
	ended   bool
}

func (d *data) Read(p []byte) (int, error) {
	n := 0
	for n < len(p) {
		if len(d.unread) == 0 {
			if d.ended {
				return n, io.EOF
			}
			if n > 0 && d.script.in.Buffered() == 0 {
				break
			}
			if err := d.nextLine(); err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], d.unread)
		n, d.unread = n+copied, d.unread[copied:]
	}
	return n, nil
}

func (d *data) nextLine() error {
	line, err := d.script.in.ReadSlice('\n')
	switch {
	case err == nil:
		d.script.start.Line++
	case errors.Is(err, io.EOF):
		d.ended, d.script.err = true, err
	case !errors.Is(err, bufio.ErrBufferFull):
		return err
	}
	if !d.midLine && (string(line) == "\\.\n" || string(line) == "\\.\r\n" || string(line) == `\.`) {
		d.ended, line = true, nil
	}
	d.unread, d.midLine = line, err != nil
	return nil
}

package produce

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// While a batch is in flight, input is read ahead by so many reads of so many bytes.
const readsAhead, readBytes = 64, 64 << 10

var (
	errLongLine    = fmt.Errorf("it is longer than the limit of %d MiB", producer.MaxMessageBytes>>20)
	errUTF16       = errors.New("the input is UTF-16; convert it, as with iconv -f UTF-16 -t UTF-8")
	errInterrupted = errors.New("interrupted")
)

// input reads in the background, so that a wait can be interrupted, and typed lines are sent before it.
type input struct {
	ctx           context.Context
	beforeWaiting func()
	reads         chan []byte
	err           error // set before reads is closed
	unread        []byte
}

func newScanner(ctx context.Context, from io.Reader, beforeWaiting func()) *bufio.Scanner {
	in := &input{ctx: ctx, beforeWaiting: beforeWaiting, reads: make(chan []byte, readsAhead)}
	go func() {
		for buf := make([]byte, readBytes); in.err == nil; {
			var n int
			n, in.err = from.Read(buf)
			select {
			case in.reads <- bytes.Clone(buf[:n]):
			case <-ctx.Done():
				return
			}
		}
		close(in.reads)
	}()
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, readBytes), producer.MaxMessageBytes+len("\r\n"))
	searched := 0
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// After a read error, half a line is not a line. And a long line is not searched from its start each time.
		if atEOF = atEOF && scanner.Err() == nil; !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return scanner
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		if len(in.reads) == 0 {
			in.beforeWaiting()
		}
		var open bool
		select {
		case in.unread, open = <-in.reads:
			if !open {
				return 0, in.err
			}
		case <-in.ctx.Done():
			return 0, errInterrupted
		}
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

// nextLine returns a copy of the line with the given number, or io.EOF.
func nextLine(ctx context.Context, scanner *bufio.Scanner, number int64) ([]byte, error) {
	switch scanned := scanner.Scan(); {
	case ctx.Err() != nil:
		return nil, errInterrupted
	case errors.Is(scanner.Err(), bufio.ErrTooLong):
		return nil, errLongLine
	case !scanned:
		return nil, cmp.Or(scanner.Err(), io.EOF)
	}
	line := bytes.Clone(scanner.Bytes())
	if number > 1 {
		return line, nil
	}
	if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
		return nil, errUTF16
	}
	return bytes.TrimPrefix(line, []byte("\xef\xbb\xbf")), nil
}

package kafkatool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/vkconf/vkconf/internal/kafka/produce"
)

// Input is read ahead while a batch is in flight, by so many reads of so many bytes.
const readsAhead, readBytes = 64, 64 << 10

var (
	errLongLine    = fmt.Errorf("it is longer than the limit of %d MiB", produce.MaxMessageBytes>>20)
	errUTF16       = errors.New("the input is UTF-16; convert it, as with iconv -f UTF-16 -t UTF-8")
	errInterrupted = errors.New("interrupted")
)

// lineReader splits input into lines. Unlike a [bufio.Scanner], it can tell
// that it is about to wait, and can give up waiting.
type lineReader struct {
	reads chan []byte
	// err is set before reads is closed.
	err    error
	unread []byte
	// number is that of the line last asked for.
	number int64
}

func readLines(ctx context.Context, in io.Reader) *lineReader {
	r := &lineReader{reads: make(chan []byte, readsAhead)}
	go func() {
		for buf := make([]byte, readBytes); r.err == nil; {
			var n int
			n, r.err = in.Read(buf)
			select {
			case r.reads <- bytes.Clone(buf[:n]):
			case <-ctx.Done():
				return
			}
		}
		close(r.reads)
	}()
	return r
}

// next returns a line without its end, which is the caller's to keep. It
// calls beforeWaiting whenever the input has run dry, and returns its error.
func (r *lineReader) next(ctx context.Context, beforeWaiting func() error) ([]byte, error) {
	r.number++
	var begun []byte
	for {
		line, rest, ended := bytes.Cut(r.unread, []byte("\n"))
		if begun != nil || !ended {
			line = append(begun, line...)
		}
		switch r.unread, begun = rest, line; {
		case ctx.Err() != nil:
			return nil, errInterrupted
		case len(line) > produce.MaxMessageBytes:
			return nil, errLongLine
		case ended:
			return r.tidy(line)
		case len(r.reads) == 0:
			if err := beforeWaiting(); err != nil {
				return nil, err
			}
		}
		var open bool
		select {
		case r.unread, open = <-r.reads:
		case <-ctx.Done():
			return nil, errInterrupted
		}
		if !open && errors.Is(r.err, io.EOF) && len(line) > 0 {
			return r.tidy(line)
		} else if !open {
			return nil, r.err
		}
	}
}

func (r *lineReader) tidy(line []byte) ([]byte, error) {
	if r.number == 1 {
		if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
			return nil, errUTF16
		}
		line = bytes.TrimPrefix(line, []byte("\xef\xbb\xbf"))
	}
	return bytes.TrimSuffix(line, []byte("\r")), nil
}

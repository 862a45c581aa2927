package sql

import (
	"context"
	"io"
	"sync"
)

type pipedReader struct {
	*io.PipeReader
	start func()
}

func (p pipedReader) Read(b []byte) (int, error) {
	p.start()
	return p.PipeReader.Read(b)
}

// interruptible returns a reader that fails once ctx ends, although a read of
// a terminal cannot be cancelled. It leaves in alone until it is first read.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	return pipedReader{reader, sync.OnceFunc(func() {
		go func() {
			_, err := io.Copy(writer, in)
			writer.CloseWithError(err)
		}()
	})}
}

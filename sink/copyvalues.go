package sink

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// copyValues is pgx's CopyFrom, except that it streams each bytea from where it
// lies. pgx would buffer the whole row, and a rejected message may have 256 MiB.
// The table and the columns are given as SQL.
func copyValues(ctx context.Context, conn *pgx.Conn, table string, columns []string, rows iter.Seq[[]any]) error {
	described, err := conn.PgConn().Prepare(ctx, "", fmt.Sprintf("SELECT %s FROM %s", commaList(columns), table), nil)
	if err != nil {
		return err
	}

	reader, writer := io.Pipe()
	encoded := make(chan error, 1)
	go func() {
		err := encodeValues(bufio.NewWriterSize(writer, 64<<10), conn.TypeMap(), described.Fields, rows)
		writer.CloseWithError(err)
		encoded <- err
	}()
	_, err = conn.PgConn().CopyFrom(ctx, reader, fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT binary)", table, commaList(columns)))
	_ = reader.Close()
	if own := <-encoded; own != nil && !errors.Is(own, io.ErrClosedPipe) {
		return own
	}
	return err
}

// encodeValues checks for an error of out once a row, since a bufio.Writer keeps its first.
func encodeValues(out *bufio.Writer, types *pgtype.Map, fields []pgconn.FieldDescription, rows iter.Seq[[]any]) (err error) {
	_, _ = out.WriteString(copyHeader)
	scratch := make([]byte, 0, 1<<10)
	for values := range rows {
		if _, err := out.Write(binary.BigEndian.AppendUint16(out.AvailableBuffer(), uint16(len(values)))); err != nil {
			return err
		}
		for i, value := range values {
			data, isBytes := value.([]byte)
			if !isBytes || fields[i].DataTypeOID != pgtype.ByteaOID {
				if data, err = types.Encode(fields[i].DataTypeOID, pgtype.BinaryFormatCode, value, scratch); err != nil {
					return fmt.Errorf("column %s: %w", fields[i].Name, err)
				}
			}
			length := len(data)
			if data == nil {
				length = nullField
			}
			_, _ = out.Write(appendLength(out.AvailableBuffer(), length))
			_, _ = out.Write(data)
		}
	}
	_, _ = out.WriteString(copyTrailer)
	return out.Flush()
}

package sink

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
)

// copyValues is pgx's CopyFrom, except that it streams each bytea from where it
// lies. pgx would buffer the whole row, and a rejected message may have 256 MiB.
func copyValues(ctx context.Context, tx pgx.Tx, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = pg.Name(column)
	}
	conn := tx.Conn()
	described, err := conn.PgConn().Prepare(ctx, "", fmt.Sprintf("SELECT %s FROM %s", commaList(names), table.Sanitize()), nil)
	if err != nil {
		return 0, err
	}

	reader, writer := io.Pipe()
	encoded := make(chan error, 1)
	go func() {
		err := encodeValues(bufio.NewWriterSize(writer, 64<<10), conn.TypeMap(), described.Fields, rows)
		writer.CloseWithError(err)
		encoded <- err
	}()
	tag, err := conn.PgConn().CopyFrom(ctx, reader, fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT binary)", table.Sanitize(), commaList(names)))
	_ = reader.Close()
	if own := <-encoded; own != nil && !errors.Is(own, io.ErrClosedPipe) {
		return 0, own
	}
	return tag.RowsAffected(), err
}

// encodeValues checks for an error of out once a row, since a bufio.Writer keeps its first.
func encodeValues(out *bufio.Writer, types *pgtype.Map, fields []pgconn.FieldDescription, rows pgx.CopyFromSource) error {
	_, _ = out.WriteString(copyHeader)
	scratch := make([]byte, 0, 1<<10)
	for rows.Next() {
		values, err := rows.Values()
		if err != nil {
			return err
		}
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
			length := int32(len(data))
			if data == nil {
				length = -1
			}
			_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(length)))
			_, _ = out.Write(data)
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	_, _ = out.WriteString(copyTrailer)
	return out.Flush()
}

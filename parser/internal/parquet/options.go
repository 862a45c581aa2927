// Package parquet is KafkaParquetParser. A message is one Parquet file.
//
// The library decodes the pages of each column. This package first checks the
// file against its limits, and then assembles the columns into rows (assemble.go).
// A row is stored apart from its file, so a reject can be kept as a file of one row.
package parquet

import (
	"bytes"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

type options struct {
	naming                                     names.Options
	flattenRecords, flattenMaps, flattenArrays bool
	formats                                    format.Table
}

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{
	Name: "KafkaParquetParser", Alias: "PARQUET", Configure: configure,
	Signature: &format.Signature{Name: "a Parquet file", Matches: isParquet},
}

// A file begins and ends with one of these.
const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
)

// isParquet looks past the magic, since text may begin with PARENT. What
// follows it is a Thrift struct, or the length of an encrypted one.
func isParquet(message []byte) bool {
	const firstField = 0x15
	return hasMagic(message) && len(message) >= 8 && (message[4] == firstField || message[7] == 0)
}

func hasMagic(message []byte) bool {
	return bytes.HasPrefix(message, []byte(magic)) || bytes.HasPrefix(message, []byte(encryptedMagic))
}

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	o := options{
		naming:         names.Options{Separator: names.ReadSeparator(p), LastKeyWins: !p.Bool("reject_on_duplicate", true)},
		flattenRecords: p.Bool("flatten_records", true),
		flattenMaps:    p.Bool("flatten_maps", true),
		flattenArrays:  p.Bool("flatten_arrays", false),
		formats:        env.Formats,
	}
	return format.Format{Bind: o.bind, LastKeyWins: o.naming.LastKeyWins}, nil
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	matcher := names.New(fields, o.naming)
	return &decoder{options: o, Noticer: matcher, matcher: matcher}, nil
}

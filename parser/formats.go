package parser

import (
	"github.com/vkconf/vkconf/parser/internal/avro"
	"github.com/vkconf/vkconf/parser/internal/delimited"
	"github.com/vkconf/vkconf/parser/internal/fixedwidth"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/json"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/internal/parquet"
	"github.com/vkconf/vkconf/parser/internal/protobuf"
	"github.com/vkconf/vkconf/parser/internal/regex"
	"github.com/vkconf/vkconf/parser/internal/verbatim"
	"github.com/vkconf/vkconf/parser/record"
)

// formats is the only list of formats. A new one is a folder and a line here.
var formats = format.Table{
	delimited.Vertica,
	fixedwidth.Definition,
	delimited.CSV,
	delimited.Flex,
	regex.Definition,
	verbatim.Definition,
	json.Definition,
	avro.Definition,
	protobuf.Definition,
	parquet.Definition,
}

// Traits are what a tool can know of a format before it has parameters for it.
type Traits = format.Traits

// TraitsOf returns the traits of the named parser, or none if there is no such parser.
func TraitsOf(name string) Traits { return formats.Find(name).Traits }

// SimilarNames reports whether a key could fill a column by [record.Field.TakesSimilar].
func SimilarNames(key, column string) bool { return names.Similar(key, column) }

// Content is what a message's first bytes show it to be.
type Content = format.Content

// Detect recognises a message by its first bytes. Plain text and bare binary data give the zero Content.
func Detect(message []byte) Content { return formats.Detect(message) }

// DetectValue is [Detect] for a message's value, whose schema id may be in a header.
func DetectValue(value []byte, headers record.Headers) Content {
	return formats.DetectValue(value, headers)
}

package parquet

import (
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// conversion is what a physical value needs to become a [record.Value].
type conversion uint8

const (
	asIs conversion = iota
	fromUnsigned
	fromDecimal
	fromFloat16
	fromUUID
	fromInterval
	fromJulian
)

// scalar says how a column's values are stored, and what they mean.
type scalar struct {
	physical   meta.Type
	width      int // in bytes, or 0 if each value has its own length
	conversion conversion
	means      record.Value // its Kind, Unit and Scale
	sqlType    sqltype.Type // unless it is that of the kind
}

var physicalTypes = map[meta.Type]scalar{
	meta.Boolean:           {width: 1, means: record.Value{Kind: record.Bool}},
	meta.Int32:             {width: 4, means: record.Value{Kind: record.Int}, sqlType: sqltype.Integer},
	meta.Int64:             {width: 8, means: record.Value{Kind: record.Int}},
	meta.Int96:             {width: 12, means: record.Value{Kind: record.Timestamp}},
	meta.Float:             {width: 4, means: record.Value{Kind: record.Float32}},
	meta.Double:            {width: 8, means: record.Value{Kind: record.Float64}},
	meta.ByteArray:         {means: record.Value{Kind: record.Bytes}},
	meta.FixedLenByteArray: {means: record.Value{Kind: record.Bytes}},
}

// scalarOf reads a logical type that it does not know as the physical one, as Parquet asks of readers.
func scalarOf(e *element, createdBy string) (s scalar, valid bool) {
	s, valid = physicalTypes[e.Type.V]
	if s.physical = e.Type.V; s.physical == meta.FixedLenByteArray {
		s.width, valid = int(e.TypeLength.V), e.TypeLength.V > 0
	}
	switch {
	case s.physical == meta.Int96 && strings.HasPrefix(createdBy, "impala"): // the others convert to UTC
		s.means.Kind = record.LocalTimestamp
	case e.converted(deprecated.Interval):
		s.conversion, s.means.Kind, s.sqlType = fromInterval, record.String, sqltype.Interval
		return s, s.isFixed(12)
	}
	return s, valid && s.annotate(logicalType(e))
}

func (s *scalar) isFixed(width int) bool {
	return s.physical == meta.FixedLenByteArray && s.width == width
}

// annotate reports whether the logical type can be stored in the physical one.
func (s *scalar) annotate(logical meta.LogicalTypeValue) bool {
	isInteger, isBytes := s.means.Kind == record.Int, s.means.Kind == record.Bytes
	switch t := logical.(type) {
	case *meta.StringType, *meta.EnumType:
		s.means.Kind = record.String
		return isBytes
	case *meta.JsonType:
		s.means.Kind, s.sqlType = record.Text, sqltype.JSONB
		return isBytes
	case *meta.UUIDType:
		s.conversion, s.means.Kind, s.sqlType = fromUUID, record.String, sqltype.UUID
		return s.isFixed(16)
	case *meta.Float16Type:
		s.conversion, s.means.Kind = fromFloat16, record.Float32
		return s.isFixed(2)
	case *meta.DecimalType:
		s.conversion, s.means = fromDecimal, record.Value{Kind: record.Decimal, Scale: t.Scale}
		s.sqlType = sqltype.Numeric.Scaled(int(t.Precision), int(t.Scale))
		return isInteger || isBytes
	case *meta.IntType:
		s.annotateInteger(t)
		return isInteger
	case *meta.DateType:
		s.means.Kind, s.sqlType = record.Date, sqltype.Date
		return s.physical == meta.Int32
	case *meta.TimeType:
		s.means, s.sqlType = record.Value{Kind: record.Time, Unit: unitOf(t.Unit)}, sqltype.Time
		return isInteger && s.means.Unit != record.NoUnit
	case *meta.TimestampType:
		if s.means = (record.Value{Kind: record.LocalTimestamp, Unit: unitOf(t.Unit)}); t.IsAdjustedToUTC {
			s.means.Kind = record.Timestamp
		}
		return s.physical == meta.Int64 && s.means.Unit != record.NoUnit
	case *meta.NullType:
		s.means.Kind, s.sqlType = record.Null, sqltype.Type{}
	}
	return true
}

func (s *scalar) annotateInteger(t *meta.IntType) {
	bits := int(t.BitWidth)
	if !t.IsSigned {
		s.conversion, bits = fromUnsigned, bits+1
	}
	switch {
	case bits <= 16:
		s.sqlType = sqltype.Smallint
	case bits <= 32:
		s.sqlType = sqltype.Integer
	case bits <= 64:
		s.sqlType = sqltype.Bigint
	default:
		s.sqlType = sqltype.Numeric.Sized(20)
	}
}

func unitOf(unit meta.TimeUnit) record.Unit {
	switch unit.Value.(type) {
	case *meta.MilliSeconds:
		return record.Millis
	case *meta.MicroSeconds:
		return record.Micros
	case *meta.NanoSeconds:
		return record.Nanos
	default:
		return record.NoUnit
	}
}

func logicalType(e *element) meta.LogicalTypeValue {
	switch {
	case e.LogicalType.Value != nil || !e.ConvertedType.Valid:
		return e.LogicalType.Value
	case e.converted(deprecated.Decimal):
		return &meta.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	default:
		return convertedTypes[e.ConvertedType.V]
	}
}

var (
	millis = meta.TimeUnit{Value: &meta.MilliSeconds{}}
	micros = meta.TimeUnit{Value: &meta.MicroSeconds{}}
)

// convertedTypes are the annotations of older files.
var convertedTypes = map[deprecated.ConvertedType]meta.LogicalTypeValue{
	deprecated.UTF8:            &meta.StringType{},
	deprecated.Enum:            &meta.EnumType{},
	deprecated.Json:            &meta.JsonType{},
	deprecated.Date:            &meta.DateType{},
	deprecated.TimeMillis:      &meta.TimeType{Unit: millis},
	deprecated.TimeMicros:      &meta.TimeType{Unit: micros},
	deprecated.TimestampMillis: &meta.TimestampType{IsAdjustedToUTC: true, Unit: millis},
	deprecated.TimestampMicros: &meta.TimestampType{IsAdjustedToUTC: true, Unit: micros},
	deprecated.Uint8:           &meta.IntType{BitWidth: 8},
	deprecated.Uint16:          &meta.IntType{BitWidth: 16},
	deprecated.Uint32:          &meta.IntType{BitWidth: 32},
	deprecated.Uint64:          &meta.IntType{BitWidth: 64},
	deprecated.Int8:            &meta.IntType{BitWidth: 8, IsSigned: true},
	deprecated.Int16:           &meta.IntType{BitWidth: 16, IsSigned: true},
}

// declaredType returns the type of a column that takes the node's values.
func (n *node) declaredType() sqltype.Type {
	switch {
	case n.shape == scalarShape && n.sqlType.Known():
		return n.sqlType
	case n.shape == scalarShape:
		return n.means.Kind.Type()
	case n.shape == listShape && n.item.shape == scalarShape && n.item.means.Kind != record.Text && n.item.means.Kind != record.Null:
		return n.item.declaredType().Array()
	default:
		return sqltype.JSONB
	}
}

package parquet

import (
	"slices"
	"strings"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// Spark writes old dates in the Julian calendar before version 3, and later on request.
// Read in Parquet's own calendar they would be days off: 0001-01-01 would be in 1 BC.

const (
	sparkVersion     = "org.apache.spark.version"
	sparkLegacy      = "org.apache.spark.legacyDateTime"
	sparkLegacyInt96 = "org.apache.spark.legacyINT96"

	firstGregorianDay = -141427 // 1582-10-15
)

var errJulian = fault.AmbiguousValue.New("Spark wrote a date before 1582-10-15 in the Julian calendar; " +
	"write the file with spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED")

// sparkKeys returns the part of a file's metadata that says which calendar it has.
func sparkKeys(all []meta.KeyValue) []meta.KeyValue {
	return slices.DeleteFunc(slices.Clone(all), func(kv meta.KeyValue) bool {
		return kv.Key != sparkVersion && kv.Key != sparkLegacy && kv.Key != sparkLegacyInt96
	})
}

func (s *schema) isJulian(column *scalar) bool {
	if column.means.Kind != record.Date && column.means.Kind != record.Timestamp {
		return false
	}
	return slices.ContainsFunc(s.spark, func(kv meta.KeyValue) bool {
		if kv.Key == sparkVersion {
			return strings.HasPrefix(kv.Value, "2.") || column.physical == meta.Int96 && strings.HasPrefix(kv.Value, "3.0.")
		}
		return (kv.Key == sparkLegacyInt96) == (column.physical == meta.Int96)
	})
}

func beforeGregorian(v *record.Value) bool {
	switch v.Unit {
	case record.Millis:
		return v.Int < firstGregorianDay*86400e3
	case record.Micros:
		return v.Int < firstGregorianDay*86400e6
	default: // nanoseconds do not reach so far
		return v.Kind == record.Date && v.Int < firstGregorianDay
	}
}

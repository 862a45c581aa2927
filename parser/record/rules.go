package record

import "time"

// DateOrder says how a date such as 03/04/2024 is read.
type DateOrder uint8

// The orders. With NoDateOrder, a date that needs one is rejected.
const (
	NoDateOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// Rules are the parameters that every parser takes. They settle how a value
// is read where its text leaves that open.
type Rules struct {
	EpochUnit       Unit           // epoch_unit: of a bare number in a date or time column
	Zone            *time.Location // timezone: of a time with no offset; never nil
	DateOrder       DateOrder      // date_order
	DecimalComma    bool           // decimal_separator=','
	StripNUL        bool           // on_nul='strip'
	CutLong         bool           // enforce_length=false
	NullOnTypeError bool           // reject_on_materialized_type_error=false

	Changes        bool // envelope='debezium': values may be [Value.Untyped]
	DecimalStrings bool // decimal_handling_mode='string': such a value is never a decimal in base64
}

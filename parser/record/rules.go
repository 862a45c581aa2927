package record

import (
	"regexp"
	"time"
)

// DateOrder says how a date such as 03/04/2024 is read.
type DateOrder uint8

// The orders. With NoDateOrder, a date that needs one is rejected.
const (
	NoDateOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// Rules are the parameters that every parser takes. They decide how a value
// is read where its text leaves that open.
type Rules struct {
	EpochUnit       Unit           // epoch_unit: of a bare number in a date or time column
	Zone            *time.Location // timezone: of a time with no offset; never nil
	ZoneGiven       bool           // timezone is in the spec
	DateOrder       DateOrder      // date_order
	DecimalComma    bool           // decimal_separator=','
	TimesAsIntegers bool           // times_as_integers: an integer column takes a schema's date or time as its count
	StripNUL        bool           // on_nul='strip'
	CutLong         bool           // enforce_length=false
	NullOnTypeError bool           // reject_on_materialized_type_error=false

	Changes     bool     // the records are change events, whose values may be [Value.Untyped] and are never rounded
	Debezium    Debezium // decimal_handling_mode and the like
	LastKeyWins bool     // reject_on_duplicate=false: a repeated key has its last value
	// Producer follows from envelope.
	Producer Producer

	// These are not parameters. The loader sets them from the table.
	Database Database
	// Inferred says that vkconf chose the column's type, which may then not change a value's meaning.
	Inferred bool
	// RejectLeftOut rejects an object with a key that its composite type has no field for.
	RejectLeftOut bool
}

// Database holds the settings of the target's database that affect a value.
// The zero Database is in UTC, and has money with two decimals.
type Database struct {
	Zone  string // its TimeZone
	Money string // how it prints 1::money
}

var utcNames = regexp.MustCompile(`(?i)^((posix/)?(etc/)?(utc|uct|gmt|greenwich|universal|zulu)|<[+-]0+>|)[+-]?[0:]*$`)

// ZoneInDoubt reports whether a time with no offset could be meant either in
// UTC or in the database's zone, so that only the parameter timezone can tell.
func (r Rules) ZoneInDoubt() bool {
	return !r.ZoneGiven && !utcNames.MatchString(r.Database.Zone)
}

package record

// Producer is what is known of the values in a producer's change events, which have no schema to say it.
type Producer struct {
	// Bytes is how a string spells a binary value.
	Bytes BytesSpelling
	// JSONInStrings is true if the value of a JSON column comes as a string.
	JSONInStrings bool
	// BitsAsNumbers is true if a bit string comes as the number that it spells.
	BitsAsNumbers bool
	// PartialRows is true if an update may lack the columns that it leaves alone, even as it changes the key.
	PartialRows bool
}

// BytesSpelling is a way to write bytes as text.
type BytesSpelling uint8

// The spellings. With UnknownBytes, only a column's FORMAT can tell.
const (
	PostgresBytes BytesSpelling = iota
	Base64Bytes
	UnknownBytes
)

// CommitTimer is a [Decoder] of events that say when their source made them.
type CommitTimer interface {
	// CommitTime returns that time for the row that Next has just filled, in microseconds since 1970.
	CommitTime() (micros int64, ok bool)
}

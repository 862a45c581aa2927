// Package loadspec is the language of loads. A COPY statement and a stored
// microbatch both become one [Spec]. The package knows syntax only: whether a
// parser, a parameter or a table exists is for those who use the Spec.
package loadspec

// Spec describes one load.
type Spec struct {
	// Database is set when the statement names one, as in db.schema.table.
	Database string
	Table    Table
	// Columns is the column list. With none, the load fills the whole table.
	Columns []Column
	// PositionColumns are the columns that a load by position, with no column
	// list, has filled so far. They keep their places if the table is altered.
	PositionColumns []string
	// ColumnOptions holds the COLUMN OPTION clause.
	ColumnOptions []Column

	Source  Call
	Filters []Call
	// Parser is named DELIMITED when the text names none. The statement's
	// options that concern parsing are among its parameters: delimiter, null,
	// enclosed_by, escape (empty for NO ESCAPE), record_terminator, trim,
	// trailing_nullcols, enforce_length, and FIXEDWIDTH's colsizes (a comma list)
	// and skip_bytes.
	Parser Call

	Write Write

	// Skip is how many records to skip at the start of each partition.
	Skip int64
	// Rejects is the REJECTED DATA table; its Name is empty when there is none.
	Rejects      Table
	RejectMax    int64
	AbortOnError bool
	StreamName   string
	NoCommit     bool
}

// Table names a table as the catalog spells it: folded already, and not quoted.
// With no Schema, the search path finds it.
type Table struct {
	Schema, Name string
}

// String returns the name for people to read. It is not SQL.
func (t Table) String() string {
	if t.Schema == "" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// Column is one item of a column list.
type Column struct {
	Name string
	// FillerType is the SQL type of a field that is read but not stored.
	FillerType string
	// From are the fields that it takes the first of. With none, it takes the field of its name.
	From []Path
	// Expression is the SQL after AS. Such a column takes no field.
	Expression string
	// Format is the text after FORMAT.
	Format        string
	EnforceLength bool
	// Params override the parser's for this field: delimiter, null,
	// enclosed_by, escape and trim.
	Params []Param
}

// Call is a source, filter or parser with its parameters, named as it was written.
type Call struct {
	Name   string
	Params []Param
}

// Param is one name=value. The name is in lower case. The value is a literal's
// text with quotes and escapes undone, be it a string, number, boolean or interval. NULL is empty.
type Param struct {
	Name, Value string
}

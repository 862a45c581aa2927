package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// Layout is a column list compiled against a table: how each value of a row is
// encoded, and what is computed from them. One goroutine may encode with it
// while another writes.
type Layout struct {
	table    *Table
	slots    []slot
	encoders []column.Column // for each slot
	computed []computed
	rules    record.Rules
	method   Method
	// columnsByName has all of the table's columns.
	columnsByName map[string]*Column
	versioning
	// inlined is nil unless the transform can take its rows as a WITH query.
	inlined []inlineStatement
	// hypertable is nil unless the table is one.
	hypertable *hypertable
	hasCitus   bool
	// partitioned is nil unless the load creates partitions.
	partitioned *partitioned
	// keyJSON is nil unless the session's settings would change how the deletions table spells a key.
	keyJSON *function
	// leftOut is called with the keys that a composite column has no field for.
	leftOut func(path string)

	// screenFirst is true while chunks keep holding rows that the server refuses.
	// Screening such a chunk first is cheaper than a COPY that fails.
	screenFirst bool
	lastTraits  *traits
	// lastRows and lastBytes are the size of the chunk that was last read ahead. They are the encoder's.
	lastRows, lastBytes int
	// maxRows limits a range while many changes have to be applied one by one.
	maxRows int
	// metStoredCreation is true once an insert has failed that may have come twice, as after a connector's restart.
	metStoredCreation bool
	// hasRejects is true once there may be a reject that a replay could load.
	hasRejects bool
	claims     claims
	// childrenDue is when to check the table's partitions again.
	childrenDue time.Time
}

// slot is one value of an encoded row.
type slot struct {
	name   string
	column *Column // nil for a filler
	typ    sqlType
	binary bool // false if every value is text for the server
	encode column.Encoder
	role   role
	// whenAbsent is the whole field that stands for a key that is not there.
	whenAbsent     []byte
	whenAbsentForm fieldForms
}

// computed is a column with its value, as SQL over the slots.
type computed struct {
	column *Column
	sql    string
	// slots are those that the SQL names.
	slots        []int
	isExpression bool
}

// NewLayout compiles a column list whose stored columns have their exact names.
// Its rows have one value for each item that is not an expression, in order.
func NewLayout(ctx context.Context, tx pgx.Tx, table *Table, items []loadspec.Column, rules record.Rules, method Method) (_ *Layout, err error) {
	l := &Layout{table: table, rules: rules, method: method, leftOut: func(string) {}, maxRows: maxWindow, hasRejects: method.Replay != nil}
	l.columnsByName = map[string]*Column{}
	for i := range table.Columns {
		l.columnsByName[table.Columns[i].Name] = &table.Columns[i]
	}
	types := newTypeCatalog(tx)
	for _, item := range items {
		if err := l.add(ctx, tx, types, item); err != nil {
			return nil, fmt.Errorf("column %s: %w", item.Name, err)
		}
	}
	for i, c := range l.computed {
		if err := l.checkScalar(ctx, tx, c.sql); err != nil {
			return nil, fmt.Errorf("column %s: %w", c.column.Name, err)
		}
		l.computed[i].slots = l.slotsNamed(c.sql)
	}
	if err := l.findExtensions(ctx, tx); err != nil {
		return nil, err
	}
	if err := l.setPartitioning(ctx, tx); err != nil {
		return nil, err
	}
	if l.inlined, err = l.inlineTransform(ctx, tx); err != nil {
		return nil, err
	}
	if method.History {
		if err := l.prepareHistory(ctx, tx); err != nil {
			return nil, err
		}
	}
	l.keyJSON = l.newKeyJSON()
	return l, errors.Join(l.requireKey(), l.setVersioning())
}

// slotsNamed leaves out the names of functions.
func (l *Layout) slotsNamed(sql string) (slots []int) {
	tokens := sqlscan.All(sql)
	for i, s := range l.slots {
		for t, token := range tokens {
			if token.Value == s.name && (token.Kind == sqlscan.Word || token.Kind == sqlscan.Name) && !tokens[t+1].Is("(") {
				slots = append(slots, i)
				break
			}
		}
	}
	return slots
}

// OnLeftOut sets a function for [Layout.Append] to call once for each key that a composite column has no field for.
func (l *Layout) OnLeftOut(notify func(path string)) {
	l.leftOut = notify
}

func (l *Layout) add(ctx context.Context, tx pgx.Tx, types *typeCatalog, item loadspec.Column) (err error) {
	s := slot{name: item.Name, whenAbsent: appendLength(nil, nullField)}
	if item.FillerType != "" {
		if s.typ, err = types.named(ctx, item.FillerType); err != nil {
			return err
		}
	} else {
		if s.column, err = l.table.Find(item.Name); err != nil {
			return err
		}
		if s.column.Generated {
			return errors.New("a generated column cannot be loaded; leave it out of the column list")
		}
		s.typ = s.column.typ
	}
	if item.Expression != "" {
		l.computed = append(l.computed, computed{column: s.column, sql: item.Expression, isExpression: true})
		return nil
	}

	rules := l.rules
	rules.CutLong = rules.CutLong && !item.EnforceLength
	rules.Inferred = s.column != nil && s.column.inferred
	if slices.Contains(l.method.FromMessage, strings.ToLower(s.name)) {
		rules.Changes, rules.Debezium, rules.Producer = false, record.Debezium{}, record.Producer{}
	}
	if s.column != nil && (slices.Contains(l.method.Key, s.name) || s.name == l.method.Version) {
		rules.NullOnTypeError = false
	}
	s.binary = column.HasBinary(s.typ.Type)
	encoder, err := column.NewColumn(s.typ.Type, rules, item.Format, func(path string) { l.leftOut(item.Name + "." + path) })
	if err != nil {
		return err
	}
	switch s.encode = encoder.Encode; {
	case l.method.Keyed, l.lacksInsertPrivilege(s.column):
		// An absent key keeps the stored value, or keeps the column out of the statement.
		s.whenAbsent, s.whenAbsentForm = appendLength(nil, defaultField), someDefault
	case s.column != nil && s.column.defaultSQL != "" && l.method.Transform == "":
		err = s.useDefault(ctx, tx)
	}
	l.slots, l.encoders = append(l.slots, s), append(l.encoders, encoder)
	return err
}

// lacksInsertPrivilege reports whether the role may insert some of the table's columns, but not this one.
func (l *Layout) lacksInsertPrivilege(c *Column) bool {
	return c != nil && !c.insertable && l.method.Transform == "" && slices.ContainsFunc(l.table.Columns, func(c Column) bool { return c.insertable })
}

// checkScalar refuses an expression that would drop rows, multiply them or
// depend on its batch. A WHERE clause allows none of those.
func (l *Layout) checkScalar(ctx context.Context, tx pgx.Tx, expression string) error {
	var values []string
	for _, s := range l.slots {
		values = append(values, fmt.Sprintf("NULL::%s AS %s", s.typ.Name, pg.Name(s.name)))
	}
	_, err := tx.Conn().PgConn().Prepare(ctx, "", fmt.Sprintf("SELECT FROM (SELECT %s) AS parsed WHERE (%s) IS NULL", commaList(values), expression), nil)
	switch pg.Code(err) {
	case pgerrcode.FeatureNotSupported, pgerrcode.WindowingError, pgerrcode.GroupingError:
		return fmt.Errorf("an expression must give one value for each row, as regexp_match does and regexp_matches does not; for more, use a transform: %w", err)
	default:
		return err
	}
}

// useDefault inlines a constant default, so that rows that lack the key can
// still go straight into the table. Any other default is the server's to compute.
func (s *slot) useDefault(ctx context.Context, tx pgx.Tx) error {
	if !s.column.constantDefault || !s.binary {
		s.whenAbsent, s.whenAbsentForm = appendLength(nil, defaultField), someDefault
		return nil
	}
	result := tx.Conn().PgConn().ExecParams(ctx, "SELECT "+s.column.defaultValue(), nil, nil, nil, []int16{pgx.BinaryFormatCode}).Read()
	if result.Err != nil {
		return result.Err
	}
	if s.whenAbsentForm = someValue; result.Rows[0][0] != nil {
		s.whenAbsent = appendField(nil, result.Rows[0][0])
	}
	return nil
}

// DefaultVaries is true of a default that only the server can work out, such as now() or a serial number.
func (c *Column) DefaultVaries() bool {
	return c.defaultSQL != "" && !c.constantDefault && !c.Generated
}

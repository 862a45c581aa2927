package envelope

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// canal is Canal's flat message. Its rows are in an array, and all their values are strings.
var canal = Envelope{
	Name: "canal", Title: "Canal's envelope", Changes: true, Producer: record.Producer{BitsAsNumbers: true, PartialRows: true},
	signs:   []sign{{keys: []string{"isDdl"}}},
	ownKeys: []string{"data", "old", "database", "table", "isDdl", "pkNames", "mysqlType", "sqlType", "es", "sql", "gtid"},
	matches: func(d *document) bool {
		return d.get("isDdl") != nil && d.get("type").isString() && d.get("database") != nil
	},
	translate: translateCanal, convertValue: convertCanal, declare: declareCanal, configure: readSourceTable,
	describe: func(d *document, _ value) []string { return d.names(d.get("pkNames")) },
}

func translateCanal(d *document) error {
	if !d.from(d.get("database"), d.get("table")) {
		return nil
	}
	d.committed, d.committedPerSecond = d.get("es"), 1e3
	var c change
	var olds members
	switch op := d.get("type"); string(op.word()) {
	case "INSERT":
		c.creates = true
	case "INIT": // a snapshot's row
	case "UPDATE":
		olds = d.split(d.get("old"))
	case "DELETE":
		c.op = record.Delete
	case "TRUNCATE":
		d.changes = append(d.changes, change{op: record.Truncate})
		return nil
	case "QUERY", "GTID", "XACOMMIT", "XAROLLBACK", "MHEARTBEAT", "TIDB_WATERMARK":
		return nil
	default:
		if d.get("isDdl").kind() == 't' {
			return nil
		}
		return errOperation("type", op, "INSERT, UPDATE, DELETE or TRUNCATE")
	}
	rows := d.split(d.get("data"))
	switch {
	case !d.get("data").isArray():
		return fault.InvalidEnvelope.New(`the change event has no rows under "data"; the source needs binlog_format=ROW`)
	case olds != nil && len(olds) != len(rows):
		return fault.InvalidEnvelope.Errorf(`the change event has %d rows under "data", and %d under "old"`, len(rows), len(olds))
	}
	d.types = d.get("mysqlType")
	return d.addEach(c, rows, olds)
}

// mysqlTypes are those whose values are not simply text. A timestamp has no offset, and a time may exceed a day.
var mysqlTypes = func() map[string]sqltype.Type {
	types := map[string]sqltype.Type{}
	for t, names := range map[sqltype.Type]string{
		sqltype.Bigint: "tinyint smallint mediumint int integer bigint year", sqltype.Numeric: "decimal numeric bit",
		sqltype.Real: "float", sqltype.Double: "double", sqltype.JSONB: "json",
		sqltype.Date: "date", sqltype.Timestamp: "datetime timestamp", sqltype.Interval: "time",
		sqltype.Bytea: "binary varbinary tinyblob blob mediumblob longblob " +
			"geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection",
	} {
		for name := range strings.FieldsSeq(names) {
			types[name] = t
		}
	}
	return types
}()

// appendTypeName appends the first word of a type such as INT(10) UNSIGNED, in lower case.
func appendTypeName(buf, mysqlType []byte) []byte {
	for i := 0; i < min(len(mysqlType), cap(buf)) && mysqlType[i] != '(' && mysqlType[i] != ' '; i++ {
		buf = append(buf, mysqlType[i]|0x20)
	}
	return buf
}

func declareCanal(mysqlType []byte) sqltype.Type {
	name := string(appendTypeName(make([]byte, 0, 20), mysqlType))
	if name == "bigint" && bytes.Contains(bytes.ToLower(mysqlType), []byte("unsigned")) {
		return sqltype.Numeric
	}
	return cmp.Or(mysqlTypes[name], sqltype.Text)
}

func convertCanal(d *document, v *record.Value, mysqlType []byte) error {
	name := appendTypeName(make([]byte, 0, 20), mysqlType)
	switch mysqlTypes[string(name)] {
	case sqltype.Bigint, sqltype.Numeric, sqltype.Real, sqltype.Double:
		if isNumber(v.Bytes) {
			v.Kind = record.Number
		}
	case sqltype.JSONB:
		v.Kind = record.Text
	case sqltype.Bytea:
		return d.fromLatin1(v)
	}
	if string(name) == "enum" || string(name) == "set" {
		return d.toLabels(v, mysqlType[len(name):], string(name) == "set")
	}
	return nil
}

// fromLatin1 reads a string that has a character for each byte.
func (d *document) fromLatin1(v *record.Value) error {
	start := len(d.scratch)
	for text := v.Bytes; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		if r > 0xff {
			return fault.InvalidValue.Errorf("the binary value %.40q has a character that stands for no byte", v.Bytes)
		}
		d.scratch, text = append(d.scratch, byte(r)), text[size:]
	}
	v.Kind, v.Bytes = record.Bytes, d.since(start)
	return nil
}

// toLabels replaces an enum's number, or a set's bits, with its labels from a list such as ('a','b').
func (d *document) toLabels(v *record.Value, list []byte, isSet bool) error {
	if !bytes.HasPrefix(list, []byte("('")) || !isNumber(v.Bytes) {
		return nil
	}
	left, err := strconv.ParseUint(string(v.Bytes), 10, 64)
	if err != nil { // a set's 64th bit is a sign
		signed, _ := strconv.ParseInt(string(v.Bytes), 10, 64)
		left = uint64(signed)
	}
	start, found := len(d.scratch), 0
	for place := uint64(0); left != 0 && len(list) > 1 && list[1] == '\''; place++ {
		wanted := isSet && left&(1<<place) != 0 || !isSet && left == place+1
		if wanted && found > 0 {
			d.write(",")
		}
		end := len(d.scratch)
		if d.scratch, list = appendLabel(d.scratch, list[2:]); !wanted {
			d.scratch = d.scratch[:end]
		} else if found++; isSet {
			left &^= 1 << place
		} else {
			left = 0
		}
	}
	if left != 0 {
		return fault.InvalidValue.Errorf("the type in mysqlType has no label for the number %.40q", v.Bytes)
	}
	v.Bytes = d.since(start)
	return nil
}

// appendLabel appends the text up to a closing quote, and returns what follows that.
func appendLabel(buf, text []byte) (appended, rest []byte) {
	for i := 0; i < len(text); i++ {
		doubled := i+1 < len(text) && text[i+1] == text[i]
		switch c := text[i]; {
		case doubled && (c == '\'' || c == '\\'):
			i++
		case c == '\'':
			return buf, text[i+1:]
		}
		buf = append(buf, text[i])
	}
	return buf, nil
}

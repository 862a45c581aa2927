// Package sqltype names the PostgreSQL types that a schema can declare.
//
// A [Type] can only be made from this package's list and from numbers, so its
// String is safe in SQL whatever a message said.
package sqltype

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Type is a column's type. Types can be compared with ==. The zero Type is unknown.
type Type struct {
	name        string
	sized       bool
	size, scale int
	array       bool
}

// traits are what a type's name implies.
type traits struct {
	minSize, maxSize int
	extension        bool
}

var (
	byName   = map[string]Type{}
	traitsOf = map[string]traits{}
)

func define(t traits, name string, aliases ...string) Type {
	traitsOf[name] = t
	for _, spelling := range append(aliases, name) {
		byName[spelling] = Type{name: name}
	}
	return byName[name]
}

var (
	plain     = traits{maxSize: -1}
	seconds   = traits{maxSize: 6}
	length    = traits{minSize: 1, maxSize: 10 << 20}
	extension = traits{maxSize: -1, extension: true}
	vector    = traits{minSize: 1, maxSize: 16000, extension: true}
)

// PostgreSQL's own types.
var (
	Boolean     = define(plain, "boolean", "bool")
	Smallint    = define(plain, "smallint", "int2", "smallserial")
	Integer     = define(plain, "integer", "int4", "serial")
	Bigint      = define(plain, "bigint", "int8", "bigserial")
	Numeric     = define(traits{minSize: 1, maxSize: 1000}, "numeric", "decimal")
	Real        = define(plain, "real", "float4")
	Double      = define(plain, "double precision", "float8")
	Money       = define(plain, "money")
	OID         = define(plain, "oid")
	Text        = define(plain, "text")
	Varchar     = define(length, "varchar", "character varying")
	Char        = define(length, "bpchar", "character") // which, unlike char, has any length unless it is sized
	Bytea       = define(plain, "bytea")
	Bit         = define(length, "bit")
	Varbit      = define(length, "varbit", "bit varying")
	Date        = define(plain, "date")
	Time        = define(seconds, "time", "time without time zone")
	Timetz      = define(seconds, "timetz", "time with time zone")
	Timestamp   = define(seconds, "timestamp", "timestamp without time zone")
	Timestamptz = define(seconds, "timestamptz", "timestamp with time zone")
	Interval    = define(seconds, "interval")
	UUID        = define(plain, "uuid")
	JSON        = define(plain, "json")
	JSONB       = define(plain, "jsonb")
	XML         = define(plain, "xml")
	Point       = define(plain, "point")
	Line        = define(plain, "line")
	Lseg        = define(plain, "lseg")
	Box         = define(plain, "box")
	Path        = define(plain, "path")
	Polygon     = define(plain, "polygon")
	Circle      = define(plain, "circle")
	Inet        = define(plain, "inet")
	CIDR        = define(plain, "cidr")
	Macaddr     = define(plain, "macaddr")
	Macaddr8    = define(plain, "macaddr8")
	TSVector    = define(plain, "tsvector")
	Int4Range   = define(plain, "int4range")
	Int8Range   = define(plain, "int8range")
	NumRange    = define(plain, "numrange")
	DateRange   = define(plain, "daterange")
	TSRange     = define(plain, "tsrange")
	TSTZRange   = define(plain, "tstzrange")
)

// The types of extensions, which a database may lack.
var (
	Citext    = define(extension, "citext")
	Hstore    = define(extension, "hstore")
	Ltree     = define(extension, "ltree")
	Geometry  = define(extension, "geometry")
	Geography = define(extension, "geography")
	Vector    = define(vector, "vector")
	Halfvec   = define(vector, "halfvec")
	Sparsevec = define(traits{minSize: 1, maxSize: 1e9, extension: true}, "sparsevec")
)

// Named returns the type that PostgreSQL knows by a name, such as INT4 or
// _text, which has no size in it. It is unknown if the name is not in the list.
func Named(name string) Type {
	name, array := strings.CutPrefix(strings.ToLower(name), "_")
	if array {
		return byName[name].Array()
	}
	return byName[name]
}

var formatted = regexp.MustCompile(`^([a-z0-9 ]+)(?:\((\d+)(?:,(\d+))?\)([a-z ]*))?(\[])?$`)

// Parse returns the type that [Type.String] or PostgreSQL's format_type spells.
// It is unknown if no Type is exactly that.
func Parse(sql string) Type {
	parts := formatted.FindStringSubmatch(sql)
	if parts == nil {
		return Type{}
	}
	t := byName[parts[1]+parts[4]]
	if parts[2] != "" {
		size, _ := strconv.Atoi(parts[2])
		scale, _ := strconv.Atoi(parts[3])
		if t = t.Scaled(size, scale); !t.sized {
			return Type{}
		}
	}
	if parts[5] != "" {
		return t.Array()
	}
	return t
}

// Known reports whether t is a type.
func (t Type) Known() bool { return t.name != "" }

// Sized returns t with a length, or with a precision of digits or of seconds.
// It has no limit if PostgreSQL would refuse that one.
func (t Type) Sized(size int) Type { return t.Scaled(size, 0) }

// Scaled is [Type.Sized] with a scale, for numeric.
func (t Type) Scaled(precision, scale int) Type {
	is := traitsOf[t.name]
	// PostgreSQL 14 has no scale outside the precision.
	if !t.Known() || precision < is.minSize || precision > is.maxSize || scale < 0 || scale > precision || scale > 0 && t.name != Numeric.name {
		return t.Unsized()
	}
	t.sized, t.size, t.scale = true, precision, scale
	return t
}

// Size returns what [Type.Sized] or [Type.Scaled] was given.
func (t Type) Size() (size, scale int, sized bool) { return t.size, t.scale, t.sized }

// Unsized returns t with no limit.
func (t Type) Unsized() Type { return Type{name: t.name, array: t.array} }

// Array returns the type of an array of t, in any number of dimensions.
func (t Type) Array() Type {
	t.array = t.Known()
	return t
}

// IsArray reports whether t is an array.
func (t Type) IsArray() bool { return t.array }

// Element returns the type of an array's elements, or t if it is no array.
func (t Type) Element() Type {
	t.array = false
	return t
}

// IsExtension reports whether t, or its element, comes with an extension.
func (t Type) IsExtension() bool { return traitsOf[t.name].extension }

// String returns the type in SQL.
func (t Type) String() string {
	sql := t.name
	switch {
	case t.sized && t.name == Numeric.name:
		sql += fmt.Sprintf("(%d,%d)", t.size, t.scale)
	case t.sized:
		sql += fmt.Sprintf("(%d)", t.size)
	case t.name == Bit.name: // which would mean bit(1)
		sql = Varbit.name
	}
	if t.array {
		sql += "[]"
	}
	return sql
}

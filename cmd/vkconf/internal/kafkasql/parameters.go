package kafkasql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// parameters are a statement's $1, $2 and so on, as in the protocol's Parse and Bind.
type parameters struct {
	types   []uint32
	formats []int16
	values  [][]byte
}

// parameterAt returns n if a token and the next are $n, and else 0.
func (r *rewrite) parameterAt(i int) int {
	sign, digits := r.token(i), r.token(i+1)
	if !sign.Is("$") || digits.Kind != sqlscan.Number || digits.Start != sign.End {
		return 0
	}
	n, err := strconv.ParseUint(digits.Value, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// parametersIn says for each parameter, up to the last that some SQL uses, whether it uses it.
func parametersIn(sql string) (used []bool) {
	r := newRewrite(sqlscan.Statement{Text: sql}, nil)
	for i := range r.tokens {
		if n := r.parameterAt(i); n > 0 {
			used = append(used, make([]bool, max(0, n-len(used)))...)
			used[n-1] = true
		}
	}
	return used
}

// valuesFor returns the values with NULL for those that some SQL does not use, so that no Kafka password reaches the server.
func (p *parameters) valuesFor(sql string) [][]byte {
	values, used := slices.Clone(p.values), parametersIn(sql)
	for i := range values {
		if i >= len(used) || !used[i] {
			values[i] = nil
		}
	}
	return values
}

// parameterValue returns the text of the parameter at a token, or nil for NULL.
func (r *rewrite) parameterValue(at int) (*string, error) {
	p, i := r.parameters, r.parameterAt(at)-1
	switch {
	case r.describing:
		return nil, nil
	case i >= len(p.values):
		return nil, r.errorAt(at, fmt.Sprintf("there is no parameter $%d", i+1))
	case p.values[i] == nil:
		return nil, nil
	}
	text, ok := string(p.values[i]), true
	if len(p.formats) > 0 && p.formats[min(i, len(p.formats)-1)] == pgtype.BinaryFormatCode {
		text, ok = binaryAsText(p.types[i], p.values[i])
	}
	if !ok || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return nil, r.errorAt(at, fmt.Sprintf("parameter $%d must be text in UTF-8, a number, a boolean, a time or an interval", i+1))
	}
	return &text, nil
}

func binaryAsText(oid uint32, binary []byte) (text string, ok bool) {
	types := pgtype.NewMap()
	typ, known := types.TypeForOID(oid)
	if !known {
		return "", false
	}
	value, err := typ.Codec.DecodeDatabaseSQLValue(types, oid, pgtype.BinaryFormatCode, binary)
	switch value := value.(type) {
	case []byte:
		return string(value), err == nil
	case time.Time:
		if oid != pgtype.TimestamptzOID {
			return value.Format("2006-01-02 15:04:05.999999"), err == nil
		}
		return value.Format(time.RFC3339Nano), err == nil
	default:
		return fmt.Sprint(value), err == nil
	}
}

// inlineParameters puts a literal in the place of each parameter.
func (r *rewrite) inlineParameters() error {
	for i := range r.tokens {
		if r.parameterAt(i) == 0 {
			continue
		}
		switch value, err := r.parameterValue(i); {
		case err != nil:
			return err
		case value == nil:
			r.replace(i, i+2, "NULL")
		default:
			r.replace(i, i+2, pg.Literal(*value))
		}
	}
	return nil
}

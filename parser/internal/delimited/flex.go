package delimited

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// flexOptions are those of FCSVPARSER and FDELIMITEDPARSER.
type flexOptions struct {
	options
	// hasHeader is header=true, and noHeader is header=false. Where neither is given, a header may come in any message.
	hasHeader, noHeader               bool
	headerNames, previousNames        string
	rejectDuplicates, lastKeyWins     bool
	keepEmpty, omitEmpty, rejectEmpty bool
}

func configureCSV(p *params.Reader, env format.Env) (format.Format, error) {
	d := dialect{delimiter: readChar(p, "delimiter", ','), quote: readChar(p, "enclosed_by", '"')}
	if d.escape = d.quote; p.Choice("type", "rfc4180", "rfc4180", "traditional") == "traditional" {
		d.escape, d.implied = '\\', true
	}
	d.readEscape(p)
	return configureFlex(p, env, d, false), nil
}

// configureUnquoted is for FDELIMITEDPARSER, which has no quotes and no escapes.
func configureUnquoted(p *params.Reader, env format.Env) (format.Format, error) {
	d := dialect{delimiter: readChar(p, "delimiter", '|'), quote: none, escape: none}
	return configureFlex(p, env, d, !p.Bool("treat_empty_val_as_null", true)), nil
}

func configureFlex(p *params.Reader, env format.Env, d dialect, keepEmpty bool) format.Format {
	d.readNull(p)
	if d.trim = none; p.Bool("trim", true) && d.delimiter != ' ' {
		d.trim = ' '
	}
	terminator := readTerminator(p)
	d.check(p, terminator)
	o := flexOptions{
		options:       options{dialect: d, terminator: []byte(terminator), trailingNulls: p.Bool("trailing_nullcols", false), flex: true, formats: env.Formats},
		hasHeader:     p.Bool("header", false),
		headerNames:   p.String("header_names", ""),
		noHeader:      !p.Bool("header", true),
		previousNames: p.String("previous_header_names", ""),
		keepEmpty:     keepEmpty && d.null == "",
		omitEmpty:     p.Bool("omit_empty_keys", false),
		rejectEmpty:   p.Bool("reject_on_empty_key", false),
	}
	if pattern := p.String("skip_pattern", ""); pattern != "" {
		var err error
		if o.skipped, err = regexp.Compile(pattern); err != nil {
			p.Refuse("skip_pattern", "is not a regular expression: "+err.Error())
		}
	}
	o.rejectDuplicates, o.lastKeyWins = names.ReadDuplicates(p)
	if o.previousNames != "" && (o.headerNames == "" || o.hasHeader || o.noHeader) {
		p.Refuse("previous_header_names", "needs header_names, and does not go with header")
	}
	if !o.hasHeader && o.headerNames == "" {
		return format.Format{Positional: true, Terminator: terminator, Bind: o.bindByPosition}
	}
	return format.Format{Terminator: terminator, Bind: o.bindByName}
}

// flexDecoder adds the flex parsers' rules to the splitting of records.
type flexDecoder struct {
	*decoder
	keepEmpty, omitEmpty, rejectEmpty bool
	// headerHint ends the reason to reject a record that only repeats the columns' names.
	headerHint fault.Public
}

func (o flexOptions) newFlexDecoder(headerHint fault.Public) *flexDecoder {
	return &flexDecoder{o.newDecoder(), o.keepEmpty, o.omitEmpty, o.rejectEmpty, headerHint}
}

func (o flexOptions) bindByPosition(fields []record.Field) (record.Decoder, error) {
	d := o.newFlexDecoder("; if each message begins with one, give header=true")
	if d.takeByPosition(fields); d.fewest < 2 || o.noHeader {
		return d, nil
	}
	return newPositionalDecoder(d), nil
}

func (d *flexDecoder) Next(row *record.Row) bool {
	if !d.decoder.Next(row) {
		return false
	}
	if row.Err == nil {
		if reason := d.apply(row.Values); reason != nil {
			row.Set(row.Raw, nil, reason)
		}
	}
	return true
}

func (d *flexDecoder) apply(values []record.Value) error {
	if d.fewest > 1 && !slices.ContainsFunc(d.columns, func(c column) bool { return !bytes.EqualFold(c.name, values[c.slot].Bytes) }) {
		return fault.Errorf("%w%s", record.ErrHeaderLine, d.headerHint)
	}
	if !d.keepEmpty && !d.omitEmpty && !d.rejectEmpty {
		return nil
	}
	for _, c := range d.columns {
		switch v := &values[c.slot]; {
		case v.Kind != record.Null:
		case d.rejectEmpty:
			return fault.MissingValue.Errorf("field %.64q is empty, and reject_on_empty_key is set", c.name)
		case d.omitEmpty:
			v.Kind = record.Absent
		default:
			v.Kind = record.Text
		}
	}
	if len(d.whole) > 0 {
		d.fillWhole(values)
	}
	return nil
}

package ingest

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/infer"
)

// chooseTypes chooses the decimal separator and the order of dates where the sample proves them, and types the fields.
func (g *guess) chooseTypes() {
	rules := g.format.Rules()
	if !g.has("decimal_separator") {
		rules.DecimalComma = g.chooseSeparator(rules)
	}
	if !g.has("date_order") {
		rules.DateOrder = g.chooseDateOrder(rules)
	}
	g.inference.Rules = rules
	for _, f := range g.fields {
		if !f.sqlType.Known() {
			inferred := f.inferred(g.inference)
			f.sqlType, f.why = inferred.Type(), inferred.Reason()
		}
		if f.inKey && f.why == "" {
			f.why = "from the message's key"
		}
	}
}

func (f *field) typeOf(rules record.Rules) sqltype.Type {
	return f.inferred(infer.Options{Rules: rules}).Type()
}

func (f *field) leaveAsText(why string) { f.sqlType, f.why = sqltype.Text, why }

func isString(v record.Value) bool { return v.Kind == record.Text || v.Kind == record.String }

// textFields are those whose numbers and dates are spelt as the producer likes.
func (g *guess) textFields() []*field {
	return slices.DeleteFunc(slices.Clone(g.fields), func(f *field) bool {
		return len(f.declared) > 0 || !slices.ContainsFunc(f.values, isString) || f.values[0].Untyped
	})
}

var thousands = regexp.MustCompile(`^-?[1-9]\d{0,2}[.,]\d{3}$`)

// separated reports whether any value has a point or a comma, and whether one of those cannot be a mark of thousands.
func (f *field) separated() (some, surely bool) {
	for _, v := range f.values {
		if isString(v) && bytes.ContainsAny(v.Bytes, ".,") {
			some, surely = true, surely || !thousands.Match(v.Bytes)
		}
	}
	return some, surely
}

func (g *guess) chooseSeparator(withPoint record.Rules) (isComma bool) {
	withComma := withPoint
	withComma.DecimalComma = true
	var commas, points []*field
	var commaProven, pointProven bool
	for _, f := range g.textFields() {
		switch some, surely := f.separated(); {
		case some && f.typeOf(withPoint) == sqltype.Numeric:
			points, pointProven = append(points, f), pointProven || surely
		case some && f.typeOf(withComma) == sqltype.Numeric:
			commas, commaProven = append(commas, f), commaProven || surely
		}
	}
	delimiter, _ := g.param("delimiter")
	// Semicolons are the sign of those who write a thousand as 1.000.
	if !pointProven && (commaProven || delimiter == ";" || slices.Contains(g.params, "delimiter=';'")) {
		for _, f := range points {
			f.leaveAsText("its points may mark thousands; if not, give decimal_separator='.'")
		}
	}
	if commaProven && !pointProven {
		g.params = append(g.params, "decimal_separator=','")
		return true
	}
	for _, f := range commas {
		f.leaveAsText("if its commas are decimal ones, give decimal_separator=','")
	}
	return false
}

func (g *guess) chooseDateOrder(rules record.Rules) record.DateOrder {
	dayFirst, monthFirst := rules, rules
	dayFirst.DateOrder, monthFirst.DateOrder = record.DayFirst, record.MonthFirst
	var dates []*field
	var dayProven, monthProven bool
	for _, f := range g.textFields() {
		if byDay, byMonth := f.typeOf(dayFirst) != sqltype.Text, f.typeOf(monthFirst) != sqltype.Text; (byDay || byMonth) && f.typeOf(rules) == sqltype.Text {
			dates, dayProven, monthProven = append(dates, f), dayProven || !byMonth, monthProven || !byDay
		}
	}
	switch {
	case dayProven && !monthProven:
		g.params = append(g.params, "date_order='dmy'")
		return record.DayFirst
	case monthProven && !dayProven:
		g.params = append(g.params, "date_order='mdy'")
		return record.MonthFirst
	}
	for _, f := range dates {
		f.leaveAsText("the order of day and month is not known; give date_order='dmy' or 'mdy'")
	}
	return record.NoDateOrder
}

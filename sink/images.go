package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
)

func (p *proof) stageImage(key int, image []field, isNew bool) int32 {
	number := p.images.rows
	p.images.addRow(number)
	p.images.addInteger(key)
	p.images.addBool(isNew)
	var marks []byte
	for i, f := range image[:p.validated] {
		if p.marks[i] = byte(f.mark); f.mark != 0 {
			marks = p.marks
		}
	}
	p.images.addValue(marks)
	for _, f := range image[:p.validated] {
		p.images.addValue(f.value)
	}
	return int32(number)
}

// validate says which images break a constraint, or share a unique value with another key.
func (p *proof) validate(ctx context.Context) ([]bool, error) {
	broken := make([]bool, p.images.rows)
	if len(broken) == 0 {
		return nil, nil
	}
	numbers, answered, err := p.set.w.predict(ctx, func() (numbers []int, err error) {
		staged, err := p.set.w.send(ctx, p.images)
		if err != nil {
			return nil, err
		}
		err = p.set.w.byIndex(ctx, len(p.set.changes), joinsByIndex(p.constraints), func() (err error) {
			numbers, err = p.set.w.numbers(ctx, p.query(staged.sql), staged)
			return err
		})
		return numbers, err
	})
	if err == nil && !answered {
		return nil, errNoProof
	}
	for _, n := range numbers {
		broken[n] = true
	}
	return broken, err
}

func (p *proof) query(images string) string {
	s, w := p.set, p.set.w
	given, generated := []string{"vkconf_row", "vkconf_key", "vkconf_new"}, []string{"*"}
	for i, t := range p.tracked[:p.validated] {
		value := fmt.Sprint("v", i)
		if t.constantDefault {
			value = fmt.Sprintf("CASE WHEN get_byte(vkconf_marks, %d) <> 0 THEN %s ELSE %s END", i, t.typ.assigned(t.defaultSQL), value)
		}
		given = append(given, value+w.traits.of(t.Column).Collation+" AS "+pg.Name(t.Name))
	}
	for i := range w.table.Columns {
		c := &w.table.Columns[i]
		if c.Generated && slices.ContainsFunc(p.constraints, func(k constraint) bool { return slices.Contains(k.columns, c) }) {
			generated = append(generated, c.typ.assigned(c.defaultSQL)+w.traits.of(c).Collation+" AS "+pg.Name(c.Name))
		}
	}
	isOther := "(" + s.compareKeys(s.storedValue, func(i int) string { return "candidate." + pg.Name(s.columns[i].column.Name) }) + ") IS NOT TRUE"
	queries := []string{w.brokenRows(p.constraints, "vkconf_new", isOther)}
	for _, k := range p.otherUnique {
		queries = append(queries, fmt.Sprintf(`SELECT vkconf_row FROM (SELECT vkconf_row, min(vkconf_key) OVER alike <> max(vkconf_key) OVER alike AS shared
FROM candidate WHERE %s WINDOW alike AS (PARTITION BY %s)) AS compared WHERE shared`, k.applies(), commaList(k.Values)))
	}
	return fmt.Sprintf("WITH candidate AS NOT MATERIALIZED (SELECT %s FROM (SELECT %s FROM %s AS images) AS given)\n%s",
		commaList(generated), commaList(given), images, strings.Join(queries, "\nUNION "))
}

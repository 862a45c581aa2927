package avro

import "github.com/vkconf/vkconf/parser/record"

// checkRow returns the reason to reject the record at start, whose values have been taken, if it is an event and no row.
func (d *decoder) checkRow(n *node, start cursor, values []record.Value) error {
	if d.noted != n {
		d.noted = n
		for i := range n.fields {
			d.guard.Note(n.fields[i].name)
		}
	}
	if !d.guard.Alert || n.layout != asRecord {
		return nil
	}
	var whole record.Value
	d.cursor = start
	if d.whole(n, &whole, 0); d.err != nil {
		return d.err
	}
	return d.guard.Check(whole.Bytes, values)
}

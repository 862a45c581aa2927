package loader_test

import "fmt"

// modelSource makes up a case's messages. It tracks the rows that they would
// leave if all were applied, which is enough for most clean streams to have no reject.
type modelSource struct {
	dice
	*modelCase
	// These are odds, of which 0 is never.
	faults, partials, removals, moves, groups, lates, hots, truncates int
	// scattered lets a key's messages go to any partition.
	scattered bool

	live      map[int]bool
	u, s      *uniqueValues
	partition int // of the present message
	made      int // records
}

func newModelSource(d dice, c *modelCase) *modelSource {
	g := &modelSource{
		dice: d, modelCase: c, scattered: d.oneIn(3), live: map[int]bool{}, u: newUniqueValues(c), s: newUniqueValues(c),
		faults: oneOf(d, 0, 0, 60, 10, 4), partials: oneOf(d, 0, 2, 8), removals: oneOf(d, 0, 4, 10, 10),
		groups: oneOf(d, 0, 0, 6), lates: oneOf(d, 0, 3, 20), hots: oneOf(d, 0, 0, 2),
	}
	if c.has(deferrableUnique, deferredUnique, deferredSelfReference) {
		g.groups = 4
	}
	if c.debezium {
		g.moves = oneOf(d, 0, 12)
		// Kafka orders a truncate only in its partition, and the order in which it deletes rows is not defined.
		if c.partitions == 1 && !c.has(loggingTrigger, suppressingTrigger) {
			g.truncates = oneOf(d, 0, 80)
		}
	}
	for number := range c.storedKeys() {
		g.live[number] = true
	}
	return g
}

func (g *modelSource) messages(count int) (messages []modelMessage) {
	for len(messages) < count {
		g.partition = g.IntN(g.partitions)
		records := []modelRecord{g.record()}
		switch first := records[0]; {
		case first.op == opDelete && (!g.debezium || g.oneIn(2)):
			if g.debezium {
				messages = append(messages, modelMessage{partition: g.partition, records: records})
			}
			records = []modelRecord{{op: opTombstone, key: first.key, unreadable: first.unreadable}}
		case g.oneIn(g.groups):
			records = g.group(first)
		}
		messages = append(messages, modelMessage{partition: g.partition, records: records})
	}
	return messages
}

// group makes a message of several records. Its first and last may be valid only together.
func (g *modelSource) group(first modelRecord) []modelRecord {
	records := []modelRecord{first}
	for len(records) < 2 || g.oneIn(3) {
		if r := g.record(); r.op != opDelete || g.debezium {
			records = append(records, r)
		} else {
			g.live[r.key.number] = false // since its values have been freed
			records = append(records, g.upsert(g.spell(r.key.number), nil))
		}
	}
	last := records[len(records)-1]
	if first.op != opUpsert || last.op != opUpsert || first.unreadable || last.unreadable {
		return records
	}
	if g.has(deferredSelfReference) || g.oneIn(g.faults) {
		first.fields["up"] = fmt.Sprint(last.key.number)
	}
	if g.has(deferrableUnique, deferredUnique) || g.oneIn(g.faults) {
		first.fields["u"], last.fields["u"] = g.u.swap(first.key.number, last.key.number)
	}
	return records
}

func (g *modelSource) record() modelRecord {
	g.made++
	key := g.chooseKey()
	removable := !g.hasChild(key.number) || g.oneIn(g.faults/4)
	switch {
	case g.oneIn(g.truncates):
		clear(g.live)
		return modelRecord{op: opTruncate}
	case removable && g.oneIn(g.removals):
		if *g.write.DeleteOnTombstone {
			g.remove(key.number)
		}
		// A source that does not know a deleted row's values makes them up.
		r := modelRecord{op: opDelete, key: key, fields: modelFields{"a": "0", "b": "13", "d": "0", "v": "0"}}
		if g.key.id == "int" && g.oneIn(8*g.faults) {
			r.key.fields["id"], r.unreadable = `"many"`, true
		}
		return r
	case removable && g.oneIn(g.moves):
		g.remove(key.number)
		return g.upsert(g.chooseKey(), &key)
	case g.debezium && g.oneIn(3):
		return g.upsert(key, new(g.spell(key.number)))
	default:
		return g.upsert(key, nil)
	}
}

func (g *modelSource) spell(number int) modelRowKey {
	return modelRowKey{number, g.key.spell(number, g.IntN(2))}
}

func (g *modelSource) chooseKey() modelRowKey {
	number := g.IntN(g.keys)
	if g.oneIn(g.hots) {
		number = 4 + g.IntN(2)
	} else if g.oneIn(10 * g.faults) {
		number += strayKey
	}
	if !g.scattered {
		number += g.partition - number%g.partitions
	}
	return g.spell(number)
}

func (g *modelSource) remove(number int) {
	delete(g.live, number)
	g.u.release(number)
	g.s.release(number)
}

func (g *modelSource) upsert(key modelRowKey, before *modelRowKey) modelRecord {
	r := modelRecord{key: key, before: before, fields: modelFields{
		"a": fmt.Sprint(g.IntN(10)), "b": fmt.Sprint(14 + g.IntN(6)), "d": fmt.Sprint(1 + g.made), "ref": oneOf(g.dice, "1", "2", "3", "null"),
		"up": oneOf(g.dice, "0", "5", "null"), "doc": fmt.Sprintf(`"d%d%s"`, g.made, g.padding),
	}}
	if g.expression != "" {
		r.fields["x"], r.fields["y"] = oneOf(g.dice, "1", "2", "4", "null"), fmt.Sprint(g.made)
	}
	partial := g.oneIn(g.partials) && (g.live[key.number] && !r.changesKey() || g.oneIn(g.faults/4))
	if partial {
		g.leaveOut(r.fields)
	}
	if !partial || g.oneIn(2) {
		r.fields["u"] = fmt.Sprint(g.u.next(g.dice, key.number, g.hasChild(key.number)))
		r.fields["s"] = fmt.Sprintf(`"%s%d"`, oneOf(g.dice, "s", "s", "S"), g.s.next(g.dice, key.number, false))
	}
	// Versions rise slowly, so that some are equal.
	if r.fields["v"] = fmt.Sprint(g.made / 8); g.oneIn(g.lates) {
		r.fields["v"] = fmt.Sprint(g.IntN(1 + g.made/8))
	}
	if g.oneIn(g.faults) {
		g.spoil(&r)
	} else {
		g.live[key.number] = true
	}
	return r
}

func (g *modelSource) leaveOut(fields modelFields) {
	placeholders := g.debezium && g.oneIn(2)
	for _, name := range fields.names() {
		switch {
		case g.oneIn(2):
		case placeholders && (name == "doc" || name == "x"):
			fields[name] = modelPlaceholder
		default:
			delete(fields, name)
		}
	}
}

// spoil gives a record one value that some tables refuse, some of them only beside certain stored rows.
func (g *modelSource) spoil(r *modelRecord) {
	neighbour := r.key.number + oneOf(g.dice, -1, 1, g.IntN(g.keys)-r.key.number)
	switch fault := g.IntN(16); {
	case fault == 0:
		r.fields["a"], r.unreadable = `"many"`, true
	case fault == 1 && g.key.name != nullableKey:
		r.unreadable = true
		if r.key.fields["id"] = "null"; g.oneIn(2) {
			delete(r.key.fields, "id")
		}
	case fault == 2 && g.write.Version != "":
		r.unreadable = true
		if r.fields["v"] = "null"; g.oneIn(2) {
			delete(r.fields, "v")
		}
	case fault == 3 && g.expression != "":
		r.fields["x"] = "0"
	case fault == 4:
		r.fields["d"] = oneOf(g.dice, "-1", "null")
	case fault < 7:
		r.fields["a"] = oneOf(g.dice, "null", "16", "17")
	case fault < 9:
		r.fields["b"] = oneOf(g.dice, "13", "13", "5", "null")
	case fault < 11:
		r.fields["ref"], r.fields["up"] = oneOf(g.dice, "9", "9", "8"), fmt.Sprint(neighbour)
	case fault < 14:
		r.fields["u"] = fmt.Sprint(g.u.held[neighbour])
	default:
		r.fields["s"] = fmt.Sprintf(`"%s%d"`, oneOf(g.dice, "s", "S"), g.s.held[neighbour])
	}
}

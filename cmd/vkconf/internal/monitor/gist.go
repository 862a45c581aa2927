package monitor

import "strings"

// Errors, events and reasons quote messages, in more ways than a filter could
// know. So where contents may not be shown, none of such a text is: it only
// chooses one of the phrases below. A text that they miss comes out vague, never bare.

// phrase is what to say of a text that holds a clue.
type phrase struct{ clue, says string }

var failurePhrases = []phrase{
	{"records of a batch were rejected", "every record of a batch was rejected"},
	{"are lost", "Kafka no longer has the next offset"},
	{"waiting for microbatch", "it waits for another microbatch"},
	{"waiting for a lock", "it waits for a lock that another session holds"},
	{"no such topic", "a topic does not exist"},
	{"schema registry", "the schema registry fails"},
	{"SQLSTATE 42501", "a privilege is missing"},
	{"SQLSTATE 42703", "a column does not exist"},
	{"SQLSTATE 42P01", "a table does not exist"},
	{"SQLSTATE 53100", "the database's disk is full"},
	{"SQLSTATE 40P01", "a deadlock"},
	{"failed to connect to `", "the database cannot be reached"},
	{"SQLSTATE", "the database reports an error"},
	{"broker", "Kafka cannot be reached, or refuses"},
}

var eventPhrases = []phrase{
	{"takes the field", "messages have a field that no column takes"},
	{"took the lead", "an instance took the lead"},
	{"recovered at attempt", "recovered"},
	{"going on at offset", "offsets were lost, and it went on"},
	{"added column", "added a column"},
	{"keeps some rows out", "a trigger or rule keeps some rows out"},
	{"a row cannot be sent", "an export cannot send a row"},
	{"export ", "an export fails"},
	{"halted", "halted"},
	{"retrying", "retrying"},
	{"waiting", "waiting"},
}

var reasonPhrases = []phrase{
	{"violates check constraint", "violates a check constraint"},
	{"violates not-null constraint", "violates a not-null constraint"},
	{"violates unique constraint", "violates a unique constraint"},
	{"violates foreign key constraint", "violates a foreign key"},
	{"violates exclusion constraint", "violates an exclusion constraint"},
	{"row-level security", "refused by row-level security"},
	{"no partition of relation", "no partition of the table takes it"},
	{"raise message_max_bytes", "the message is too large"},
	{"invalid UTF-8", "invalid UTF-8"},
	{"NUL character", "a NUL character"},
	{"too long", "the value is too long"},
	{"out of range", "the value is out of range"},
	{" format '", "the value is not of the column's type"},
	{"invalid input", "the value is not of the column's type"},
	{"invalid JSON", "invalid JSON"},
	{"not a JSON object", "not a JSON object"},
	{"the load takes", "too few or too many fields"},
	{"quote", "a misplaced quote"},
	{"Avro", "invalid Avro"},
	{"Protobuf", "invalid Protobuf"},
}

func gist(text string, phrases []phrase, otherwise string) string {
	for _, p := range phrases {
		if strings.Contains(text, p.clue) {
			return p.says
		}
	}
	return otherwise
}

// withhold replaces a failure by its gist.
func withhold(failure *string) {
	if failure != nil {
		*failure = gist(*failure, failurePhrases, "a failure that vkconf status explains")
	}
}

// gistOfReason also names a column or a constraint, as the catalog has it.
func gistOfReason(reason string, columns, constraints []string) string {
	says := gist(reason, reasonPhrases, "another reason")
	for _, name := range constraints {
		if strings.Contains(reason, `constraint "`+name+`"`) {
			return says + ": " + name
		}
	}
	for _, name := range columns {
		if strings.Contains(reason, " ("+name+"): ") || strings.Contains(reason, `column "`+name+`"`) {
			return "column " + name + ": " + says
		}
	}
	return says
}

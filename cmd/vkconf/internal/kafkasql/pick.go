package kafkasql

import (
	"context"
	"slices"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// command is a statement that the engine runs whole. It sets the rewrite's tag.
type command struct {
	is  func([]sqlscan.Token) bool
	run func(*Session, context.Context, *rewrite) error
}

var commands = []command{
	{isKafkaCopy, (*Session).copyFromKafka},
	{isAlterSession, (*Session).alterSession},
	{isResourcePool, (*Session).skipResourcePool},
}

// functions are those whose calls the engine replaces with plain SQL.
var functions = map[string]expander{
	"get_num_accepted_rows":                 expandCount(func(s *Session) int64 { return s.lastCopy.Loaded }),
	"get_num_rejected_rows":                 expandCount(func(s *Session) int64 { return s.lastCopy.Rejected }),
	"compute_flextable_keys":                computeKeys.expand,
	"compute_flextable_keys_and_build_view": computeKeysAndView.expand,
	"build_flextable_view":                  buildView.expand,
	"materialize_flextable_columns":         materializeColumns.expand,
	"kafkaexport":                           (*Session).expandExport,
	"kafkaoffsets":                          kafkaOffsets.expand,
	"kafkalisttopics":                       kafkaListTopics.expand,
	"kafkalistmanytopics":                   kafkaListManyTopics.expand,
	"kafkacheckbrokers":                     kafkaCheckBrokers.expand,
	"kafkatopicdetails":                     kafkaTopicDetails.expand,
}

// keywords has a word of each command, and of each statement that [rewrite.isEdited] accepts without a call.
var keywords = []string{"copy", "udparameter", "flex", "flexible", "pool", "resource_pool", materializeResults}

// isEdited reports whether the server cannot run a statement until the engine has changed it.
func (r *rewrite) isEdited() bool {
	if r.flexWord() > 0 {
		return true
	}
	for i := range r.tokens {
		if _, expand := r.callAt(i); expand != nil || r.hasVerticaSyntax(i) || r.resultsAt(i) > 0 {
			return true
		}
	}
	return false
}

func (r *rewrite) command() *command {
	if i := slices.IndexFunc(commands, func(c command) bool { return c.is(r.tokens) }); i >= 0 {
		return &commands[i]
	}
	return nil
}

// beforeNames are the words after which name(...) is a table with its columns, or a routine of the user's own.
var beforeNames = []string{".", "into", "table", "exists", "references", "only", "copy", "analyze", "view", "function", "procedure", "as", "with", "recursive"}

// callAt returns the function whose call begins at a token, and where its name is.
func (r *rewrite) callAt(i int) (name int, _ expander) {
	name = r.skip(i, "public", ".")
	expand := functions[r.token(name).Value]
	if expand == nil || r.token(name).Kind != sqlscan.Word || !r.token(name+1).Is("(") {
		return name, nil
	}
	if before := r.token(i - 1); slices.ContainsFunc(beforeNames, before.Is) || before.Is("on") && r.token(0).Is("create") {
		return name, nil
	}
	return name, expand
}

// IsKafka reports whether a statement needs the engine. Any other is plain SQL.
func IsKafka(statement sqlscan.Statement) bool {
	if !MayBeKafka([]byte(statement.Text)) {
		return false
	}
	r := newRewrite(statement, nil)
	return r.command() != nil || r.isEdited()
}

// MayBeKafka is a first test of a query, which allocates nothing. If it is
// false, then so is [IsKafka] for each of the query's statements.
func MayBeKafka(query []byte) bool {
	var word [64]byte
	length := 0
	for _, c := range query {
		if lower := c | ('a' - 'A'); 'a' <= lower && lower <= 'z' {
			c = lower
		} else if c != '_' {
			if isKeyword(word[:length]) {
				return true
			}
			length = 0
			continue
		}
		if length < len(word) {
			word[length] = c
			length++
		}
	}
	return isKeyword(word[:length])
}

func isKeyword(word []byte) bool {
	return slices.Contains(keywords, string(word)) || len(word) > 0 && functions[string(word)] != nil || len(word) > 3 && string(word[:3]) == "map" && isMapFunction(string(word))
}

// Package sink writes rows into a table.
//
// It takes chunks: binary COPY data with two more kinds of length word, for an
// absent key and for text that the server converts. A chunk with neither goes to
// the server as it is, and so does one whose absent keys have constant defaults.
//
// Other defaults, unusual types, expressions, conditions, rules and row-level
// security are staged in a temporary table and inserted from it, since one COPY for
// each run of like rows is tens of times slower. Text is converted by the type's
// input function, as a cast would cut a long value. Temporary tables are named after
// their shape and emptied on commit, so that they do not bloat the catalog. One with
// columns of the user's own types lasts one transaction, so that those can be dropped.
//
// When the server refuses a chunk, the writer checks that its statements succeed
// with no rows, and then finds candidates in sets, from the conversions, expressions
// and constraints: bisection costs many times the clean load. What that misses is
// searched for, with the error's line as a hint. A row that fails alone is rejected,
// unless the error is about SQL or its objects, or a default made the value.
//
// An upsert of whole rows tries one INSERT ... ON CONFLICT. Other keyed writes
// merge a key's repeated updates, apply each key's nth change in one statement,
// and go row by row where a trigger or a constraint could see the order.
//
// Each transaction locks the table and checks that it has not changed, since
// binary COPY would read a stale layout's integer as a real. Where the user's SQL
// may run, it also undoes what that did to the session, and checks its own locks
// for unlogged and foreign tables. Nothing depends on a server connection
// outliving a transaction, so a transaction pooler works.
package sink

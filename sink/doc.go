// Package sink writes rows into a table.
//
// It takes chunks: binary COPY data with more kinds of length word, for an absent
// key and for text that the server converts. A [Writer] gives each range of a
// chunk to a strategy, under a savepoint. The files in testdata show their SQL.
//
//   - An append copies straight into the table if it can. Defaults that vary, unusual
//     types, expressions, conditions, rules and row-level security take an INSERT.
//   - A transform runs the user's SQL.
//   - A keyed write applies the range's net effect. Where a trigger, a rule or a policy
//     could see the order, it goes row by row, in a loop in the server.
//   - A [Replica] applies the net effect with no proof, since its source has checked each change.
//
// The net effect folds each key's changes into a deletion, an upsert, or both. What is
// folded away must be one that the table would have taken, so a proof plays the changes
// through and validates the rows that they leave, in one query. A change that may be
// refused, or that shares a unique value with another key, is a suspect. Only the keys
// with a suspect go through the loop, which has the last word.
//
// With [Dedupe], any strategy is given only the rows whose ids are new.
//
// Rows reach a statement as arrays, or by COPY into a temporary table if they are many.
// Text is converted by the type's input function, as a cast would cut a long value.
// Go decides what becomes of each key, so the statements are plain joins that Citus takes too.
//
// When the server refuses a range, the writer checks that its statements succeed
// with no rows, and then screens it: it finds candidates in sets, from the conversions,
// expressions and constraints, since bisection costs many times the clean load. What that
// misses is searched for, with the error's line as a hint. A row that fails alone is rejected,
// unless the error is about SQL or its objects, or a default made the value.
//
// A load may create the range partitions that its rows lack, once the server has refused one; see partitions.go.
//
// Each transaction locks the table and checks that it has not changed, since
// binary COPY would read a stale layout's integer as a real. Where the user's SQL
// may run, it also undoes what that did to the session, and checks its own locks
// for unlogged and foreign tables. Nothing depends on a server connection
// outliving a transaction, so a transaction pooler works.
package sink

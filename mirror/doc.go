// Package mirror applies all the topics of a Debezium connector to their tables, so that a
// reader only ever sees a state that the source had.
//
// The connector's transaction topic has an END marker for each source transaction, in commit
// order, with the number of its events for each table. A sequencer takes the markers one by one,
// and for each collects those events from the heads of the tables' partitions. A [Stream] writes
// what the sequencer has put in order, and ends a batch only between two source transactions.
//
// A connector that is killed sends a part of its output again. Each partition then has a
// prefix of the first run's output, followed by the second run's. A marker is known for a repeat
// by its commit's LSN, and an event by the LSN of the commit before its own, which Debezium
// gives in source.sequence. Both are stored with the offsets.
//
// Other events belong to no transaction that is still to come: a snapshot's rows, those of a
// connector that sends no markers, and those of a table that was included late. They are
// applied between transactions, in each table's own order, and the status says so meanwhile.
package mirror

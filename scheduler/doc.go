// Package scheduler runs the microbatches and exports of a config schema.
//
// Every instance sends a heartbeat twice a second, and gets a snapshot of the
// config back. The one that holds the leader's lock starts a runner for each
// enabled job, which is a microbatch or an export. Under scale-out the lock is
// shared, and a Kafka group assigns each instance its partitions.
//
// A runner makes one attempt after another. An attempt at a microbatch reads
// the config and the offsets, and spreads the partitions over workers, each of
// which commits batch after batch. Anything unusual ends the attempt, and the
// next begins from what the database says.
//
// A mirror is a microbatch with one worker, whose stream is a [mirror.Stream].
//
// A runner is always in one of these states:
//
//	starting   An attempt is reading the config and planning. Every other state
//	           leads back here, and a config edit does so at once.
//	running    It is loading or sending, or has caught up.
//	scheduled  Its start time or its cron's next time has not come.
//	finished   It has loaded all that lies before its end timestamp.
//	waiting    It needs a lock, or a microbatch that it comes after.
//	retrying   It met a transient error, and backs off.
//	halted     It met an error that a person must fix, and backs off too.
//
// A call of run_pipeline also ends the states scheduled, finished and halted.
//
// Under StopOnEOF a runner also has a result, once it has reached its end or
// has given up, and the leader returns when every runner has one.
//
// Leadership and groups only save wasted work. What keeps a message from being
// loaded twice is that a batch first claims the versions of its offsets.
package scheduler

package loadspec

// Partitions says which range partitions a load creates. The zero value creates none.
type Partitions struct {
	// Unit is hour, day, week or month.
	Unit string
	// MaxPast and MaxFuture are intervals, as SQL reads them. A row that is further from now gets no partition.
	MaxPast, MaxFuture string
	// Retention is the age at which partitions are dropped, or empty.
	Retention string
	// KeptSince is SQL for the time before which any load of the table drops them. If it is empty or gives NULL, none does.
	KeptSince string
}

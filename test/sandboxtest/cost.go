package sandboxtest

import "encoding/json"

// Cost is what a statement read and wrote, with the functions that it called. Unlike a time, it is the same on any machine.
type Cost struct {
	Hit        int `json:"Shared Hit Blocks"`
	Read       int `json:"Shared Read Blocks"`
	WALRecords int `json:"WAL Records"`
}

// Buffers counts the pages that it looked at.
func (c Cost) Buffers() int { return c.Hit + c.Read }

// Cost runs a statement.
func (db *Database) Cost(sql string) Cost {
	db.t.Helper()
	var explained []struct{ Plan Cost }
	must(db.t, json.Unmarshal([]byte(db.Query("EXPLAIN (ANALYZE, BUFFERS, WAL, TIMING off, FORMAT json) "+sql)), &explained))
	return explained[0].Plan
}

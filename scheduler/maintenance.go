package scheduler

import (
	"context"
	"time"
)

const pruneInterval = 10 * time.Minute

// maintain accounts for each frame once it has ended, and prunes what is old.
func maintain(ctx context.Context, db *database) {
	var frameEnd, pruned time.Time
	for {
		frame, now := db.snapshot.Load().Frame, time.Now()
		if now.Sub(pruned) > pruneInterval {
			db.try(ctx, "prune the history", db.call("_prune()"))
			pruned = now
		}
		// Frames are counted from 1970, as in _frame_at. Looking twice in each
		// allows for a server whose clock differs from ours.
		if end := now.Add(frame/2 - time.Duration(now.UnixNano())%(frame/2)).Round(0); !end.Equal(frameEnd) {
			recordQuietFrame(ctx, db)
			frameEnd = end
		}
		if !sleep(ctx, min(time.Until(frameEnd)+time.Millisecond, time.Second)) {
			return
		}
	}
}

func recordQuietFrame(ctx context.Context, db *database) {
	db.try(ctx, "record a quiet frame", db.call("_record_quiet_frame()"))
}

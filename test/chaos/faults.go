package main

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"
)

// linger picks a moment; it waits for nothing.
func (w *world) linger(ctx context.Context, longest time.Duration) {
	sleep(ctx, time.Duration(w.random.Int64N(int64(longest))))
}

// strike injects a fault once its mode has come to its moment.
func (w *world) strike(ctx context.Context, f fault, inject func(*held) error) error {
	caught, err := w.catch(ctx, f.mode, f.moment)
	if err != nil {
		return err
	}
	select {
	case <-caught.Closed():
		return errMissed
	default:
		return inject(caught)
	}
}

// replace puts a process out of action until another has done its work. For the scheduler, it times that.
func (w *world) replace(ctx context.Context, f fault, disable func(*held) (restore func() error)) error {
	if f.mode.job != nil {
		return w.strike(ctx, f, func(h *held) error {
			restore := disable(h)
			f.mode.job.runRival(ctx)
			return restore()
		})
	}
	if err := w.awaitLoading(ctx, time.Now(), w.modes...); err != nil { // or the time would include an earlier fault's
		return err
	}
	return w.strike(ctx, f, func(h *held) error {
		restore, began := disable(h), time.Now()
		err := w.awaitLoading(ctx, began, w.modes...)
		w.report.noteTakeover(f.kind, w.deployment, time.Since(began))
		return errors.Join(err, restore())
	})
}

func (w *world) kill(ctx context.Context, f fault) error {
	return w.replace(ctx, f, func(h *held) func() error {
		h.client.kill()
		h.Cut()
		return func() error { return h.client.restart(ctx) }
	})
}

func (w *world) freeze(ctx context.Context, f fault) error {
	return w.replace(ctx, f, func(h *held) func() error {
		h.client.signal(syscall.SIGSTOP)
		return func() error {
			h.client.signal(syscall.SIGCONT)
			h.Release()
			return nil
		}
	})
}

func (w *world) isolate(ctx context.Context, f fault) error {
	return w.replace(ctx, f, func(h *held) func() error {
		resumeFirst, resumeSecond := h.client.route.proxies[0].Stall(), h.client.route.proxies[1].Stall()
		return func() error {
			resumeFirst()
			resumeSecond()
			h.Release()
			return nil
		}
	})
}

// expel has other instances take a batch's partitions, and then lets the batch go on.
func (w *world) expel(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		defer h.Release()
		var group string
		if err := w.database.pool.QueryRow(ctx, "SELECT consumer_group_id FROM stream_microbatches WHERE starts_with($1, microbatch)", h.topic).Scan(&group); err != nil {
			return err
		}
		if err := w.kafka.expelMembers(ctx, group); err != nil {
			return err
		}
		return w.awaitRecovery(ctx, f.mode)
	})
}

func (w *world) freezeBriefly(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		h.client.signal(syscall.SIGSTOP)
		h.Release()
		w.linger(ctx, time.Second)
		h.client.signal(syscall.SIGCONT)
		return nil
	})
}

func (w *world) cut(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		h.Cut()
		return nil
	})
}

func (w *world) cutAll(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		h.Proxy.Cut()
		return nil
	})
}

func (w *world) cutReply(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		defer h.Cut()
		return h.loseReply(ctx)
	})
}

// The black holes wait for vkconf's own timeouts, which the next fault would make needless.

// blackHole lets a COMMIT through, and loses its reply.
func (w *world) blackHole(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		if !slices.Contains(commits, f.moment) {
			h.BlackHole()
		} else if err := h.loseReply(ctx); err != nil {
			return err
		}
		return w.awaitRecovery(ctx, f.mode)
	})
}

func (w *world) blackHoleBroker(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		for _, link := range h.Proxy.Links() {
			link.BlackHole()
		}
		return w.awaitRecovery(ctx, f.mode)
	})
}

// retryTimeout is how long a late COMMIT waits for the retry, which its locks may hold up.
const retryTimeout = 3 * time.Second

// delayCommit hangs up on the client, and delivers its COMMIT just before or after the retry begins to write.
func (w *world) delayCommit(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(late *held) error {
		late.CutClient()
		retry, err := w.catchWithin(ctx, retryTimeout, f.mode, beforeWrite)
		if err == nil && w.random.IntN(2) == 0 {
			retry.Release()
			w.linger(ctx, 100*time.Millisecond)
		} else if err == nil {
			defer retry.Release()
		}
		late.Release()
		<-late.Closed()
		return ctx.Err()
	})
}

func (w *world) restartDatabase(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(*held) error { return w.database.restart(ctx, false) })
}

func (w *world) crashDatabase(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(*held) error { return w.database.restart(ctx, true) })
}

func (w *world) failOverInSync(ctx context.Context, f fault) error {
	if err := w.database.replicateInSync(ctx); err != nil {
		return err
	}
	return w.failOver(ctx, f)
}

// failOverWithLoss lets transactions commit that the replica never hears of. The export
// rests meanwhile, since nothing could take back the messages of rows that are lost.
func (w *world) failOverWithLoss(ctx context.Context, f fault) error {
	for _, m := range w.modes {
		if e, is := m.workload.(*export); is {
			resume, err := e.pause(ctx, w)
			if err != nil {
				return err
			}
			defer resume()
		}
	}
	if err := w.database.cutOffReplica(ctx); err != nil {
		return err
	}
	if err := w.awaitWork(ctx, time.Now(), f.mode); err != nil {
		return err
	}
	return w.failOver(ctx, f)
}

func (w *world) failOver(ctx context.Context, f fault) error {
	if _, err := w.catch(ctx, f.mode, f.moment); err != nil {
		return err
	}
	undone, err := w.database.failOver(ctx)
	w.report.undone += undone
	return err
}

func (w *world) killBroker(ctx context.Context, f fault) error {
	if err := w.kafka.awaitWhole(ctx); err != nil {
		return err
	}
	return w.strike(ctx, f, func(h *held) error {
		h.broker.Kill()
		if err := w.awaitRecovery(ctx, f.mode); err != nil {
			return err
		}
		return h.broker.Start()
	})
}

// moveLeader sends the request to a broker that no longer leads what it asks for. Now and
// then it also moves the coordinator of the groups, which is the leader of their offsets.
func (w *world) moveLeader(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		defer h.Release()
		if w.random.IntN(16) == 0 {
			if err := w.kafka.moveLeader(ctx, groupsTopic, h.broker); err != nil && !errors.Is(err, errMissed) {
				return err
			}
		}
		if f.moment == atKafkaCommit {
			return w.kafka.moveLeader(ctx, transactionsTopic, h.broker)
		}
		return w.kafka.moveLeader(ctx, h.topic, h.broker)
	})
}

// interruptRegistry has the producer change its schema, since a known one needs no registry.
func (w *world) interruptRegistry(ctx context.Context, f fault) error {
	return w.strike(ctx, f, func(h *held) error {
		defer w.registry.interrupt()()
		w.registry.addVersion()
		h.Release()
		defer f.mode.pace.hurry()()
		return w.database.await(ctx, "the outage to show in stream_status",
			"SELECT count(*) > 0 FROM stream_status WHERE state = 'retrying' AND strpos(last_error, $1) > 0", w.registry.proxy.Address)
	})
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
)

// deployment is how the scheduler's instances share the work.
type deployment int

const (
	standby deployment = iota
	scaleOut
	deployments
)

func (d deployment) String() string { return [deployments]string{"standby", "scale-out"}[d] }

// kind is a kind of fault.
type kind struct {
	name    string
	moments []moment
	// These are its shares of a long run, in a mode that the scheduler runs and in one that a job does.
	// A kind that takes long has a small one.
	schedulerWeight, jobWeight int
	// inject returns once the fault is over, or can be left to vkconf.
	inject func(*world, context.Context, fault) error
	// suits is nil if it suits any mode.
	suits func(*mode) bool
}

// quickWeight is that of a kind which the short run has time to aim at every mode.
const quickWeight = 4

// expulsion is the one kind that needs scale-out.
const expulsion = "expulsion from the consumer group"

func allKinds() []*kind {
	return []*kind{
		{"kill", inTransaction, 3, 14, (*world).kill, nil},
		{"freeze", inTransaction, 2, 8, (*world).freeze, nil},
		{expulsion, inTransaction, 3, 0, (*world).expel, func(m *mode) bool { return !isExport(m) }},
		{"freeze for under a second", inTransaction, 8, 3, (*world).freezeBriefly, nil},
		{"isolation from PostgreSQL", inTransaction, 1, 3, (*world).isolate, nil},
		{"PostgreSQL connection cut", inTransaction, 22, 18, (*world).cut, nil},
		{"all PostgreSQL connections cut", inTransaction, 2, 2, (*world).cutAll, nil},
		// A tool leaves a silent connection to TCP's keepalives, which the proxy would answer.
		{"PostgreSQL connection black-holed", inTransaction, 1, 0, (*world).blackHole, nil},
		{"reply to COMMIT lost", commits, 24, 22, (*world).cutReply, nil},
		{"COMMIT arrives late", commits, 6, 6, (*world).delayCommit, nil},
		{"PostgreSQL restart", inTransaction, 1, 1, (*world).restartDatabase, nil},
		{"PostgreSQL crash", inTransaction, 2, 2, (*world).crashDatabase, nil},
		{"failover to a synchronous standby", inTransaction, 1, 1, (*world).failOverInSync, nil},
		{"failover that loses commits", inTransaction, 1, 1, (*world).failOverWithLoss, func(m *mode) bool { return !isExport(m) }},
		{"broker kill and restart", inKafka, 1, 1, (*world).killBroker, nil},
		{"leader move", inKafka, 14, 12, (*world).moveLeader, nil},
		{"Kafka connections cut", inKafka, 12, 10, (*world).cutAll, nil},
		{"Kafka's reply lost", inKafka, 9, 6, (*world).cutReply, nil},
		{"Kafka connections black-holed", inKafka, 1, 1, (*world).blackHoleBroker, nil},
		{"registry outage", []moment{beforeWrite}, 3, 0, (*world).interruptRegistry, func(m *mode) bool { return m.name == "append" }},
	}
}

func choose[T any](all []T, pattern string, name func(T) string) ([]T, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	if all = slices.DeleteFunc(all, func(one T) bool { return !wanted.MatchString(name(one)) }); len(all) == 0 {
		return nil, fmt.Errorf("nothing matches %q", pattern)
	}
	return all, nil
}

func (k *kind) momentsIn(m *mode) []moment {
	return slices.DeleteFunc(slices.Clone(k.moments), func(at moment) bool { return !slices.Contains(m.moments(), at) })
}

// weightIn is 0 if the kind cannot be aimed at the mode.
func (k *kind) weightIn(m *mode) int {
	switch {
	case len(k.momentsIn(m)) == 0 || k.suits != nil && !k.suits(m):
		return 0
	case m.job != nil:
		return k.jobWeight
	default:
		return k.schedulerWeight
	}
}

// fault counts for one mode: the one that it is aimed at.
type fault struct {
	kind   *kind
	mode   *mode
	moment moment
}

func (f fault) String() string { return fmt.Sprintf("%s: %s, %s", f.mode.name, f.kind.name, f.moment) }

// plan gives each deployment half of each kind, in a random order in which the modes take turns.
func plan(kinds []*kind, modes []*mode, count int, random *rand.Rand) (planned [deployments][]fault) {
	faults := shortRun(kinds, modes, random)
	if count > 0 {
		faults = longRun(kinds, modes, (count+len(modes)-1)/len(modes))
	}
	hands := [deployments]map[*mode][]fault{{}, {}}
	next := deployment(random.IntN(int(deployments)))
	for _, f := range faults {
		if next = (next + 1) % deployments; f.kind.name == expulsion {
			next = scaleOut
		}
		hands[next][f.mode] = append(hands[next][f.mode], f)
	}
	for d, hand := range hands {
		for range faults {
			for _, m := range modes {
				if left := hand[m]; len(left) > 0 {
					i := random.IntN(len(left))
					planned[d] = append(planned[d], left[i])
					hand[m] = slices.Delete(left, i, i+1)
				}
			}
		}
	}
	return planned
}

// longRun aims each kind at each mode, by its weight, and at its moments in turn.
func longRun(kinds []*kind, modes []*mode, eachMode int) (faults []fault) {
	counts := map[*mode]map[*kind]int{}
	for _, m := range modes {
		counts[m] = map[*kind]int{}
		suitable := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return k.weightIn(m) == 0 })
		for dealt := 0; len(suitable) > 0 && dealt < max(eachMode, len(suitable)); dealt++ {
			counts[m][slices.MinFunc(suitable, func(a, b *kind) int { return counts[m][a]*b.weightIn(m) - counts[m][b]*a.weightIn(m) })]++
		}
	}
	for _, k := range kinds {
		turn := 0
		for _, m := range modes {
			moments := k.momentsIn(m)
			for range counts[m][k] {
				faults = append(faults, fault{k, m, moments[turn%len(moments)]})
				turn++
			}
		}
	}
	return faults
}

// shortRun aims each quick kind at each mode, each slow kind at one, and something at each moment.
func shortRun(kinds []*kind, modes []*mode, random *rand.Rand) (faults []fault) {
	uses := map[fault]int{}
	add := func(k *kind, m *mode) {
		at := slices.MinFunc(k.momentsIn(m), func(a, b moment) int { return uses[fault{nil, m, a}] - uses[fault{nil, m, b}] })
		uses[fault{nil, m, at}]++
		faults = append(faults, fault{k, m, at})
	}
	for _, k := range kinds {
		var slow []*mode
		for _, m := range modes {
			if weight := k.weightIn(m); weight >= quickWeight {
				add(k, m)
			} else if weight > 0 {
				slow = append(slow, m)
			}
		}
		if len(slow) > 0 {
			add(k, slow[random.IntN(len(slow))])
		}
	}
	for _, m := range modes {
		for _, k := range kinds {
			for k.weightIn(m) >= quickWeight && slices.ContainsFunc(k.momentsIn(m), func(at moment) bool { return uses[fault{nil, m, at}] == 0 }) {
				add(k, m)
			}
		}
	}
	return faults
}

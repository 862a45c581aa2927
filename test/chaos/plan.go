package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
)

type mode int

const (
	standby mode = iota
	scaleOut
	modes
)

func (m mode) String() string { return [modes]string{"standby", "scale-out"}[m] }

// kind is a kind of fault. inject returns once the fault is over, or can be left to vkconf.
type kind struct {
	name string
	// weight is its share of a long run: small for one that takes long.
	weight int
	inject func(*world, context.Context) error
}

func chooseKinds(only string) ([]*kind, error) {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return nil, err
	}
	kinds := slices.DeleteFunc([]*kind{
		{"kill", 18, kill(anyMoment)},
		{"kill inside a COPY", 10, kill(insideCopy)},
		{"freeze", 6, freeze(anyMoment)},
		{"freeze inside a COPY", 6, freeze(insideCopy)},
		{"freeze after a fetch", 6, freeze(afterFetch)},
		{"freeze for under a second", 60, (*world).freezeBriefly},
		{"isolation from PostgreSQL", 6, (*world).isolate},
		{"PostgreSQL connections cut", 30, (*world).cutDatabase},
		{"COPY cut", 30, (*world).cutCopy},
		{"COPY black-holed", 4, (*world).blackHoleCopy},
		{"reply to COMMIT cut", 100, (*world).cutCommitReply},
		{"reply to COMMIT black-holed", 4, (*world).blackHoleCommitReply},
		{"PostgreSQL restart", 10, (*world).restartDatabase},
		{"PostgreSQL promotion", 6, (*world).promote},
		{"broker kill", 6, (*world).killBroker},
		{"leader move", 90, (*world).moveLeader},
		{"Kafka connections cut", 96, (*world).cutKafka},
		{"Kafka connections black-holed", 4, (*world).blackHoleKafka},
		{"registry outage", 8, (*world).interruptRegistry},
	}, func(k *kind) bool { return !wanted.MatchString(k.name) })
	if len(kinds) == 0 {
		return nil, fmt.Errorf("no kind of fault matches %q", only)
	}
	return kinds, nil
}

// deal gives each kind its share of the faults, and each mode half of that, in a random order.
func deal(kinds []*kind, faults int, random *rand.Rand) (plan [modes][]*kind) {
	weights := 0
	for _, k := range kinds {
		weights += k.weight
	}
	next := mode(random.IntN(int(modes)))
	for _, k := range kinds {
		for range max(1, (faults*k.weight+weights-1)/weights) {
			plan[next] = append(plan[next], k)
			next = (next + 1) % modes
		}
	}
	for _, hand := range plan {
		random.Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
	}
	return plan
}

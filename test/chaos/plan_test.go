package main

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func planned(kinds []*kind, modes []*mode, count int, seed uint64) []fault {
	faults := plan(kinds, modes, count, rand.New(rand.NewPCG(seed, 0)))
	return slices.Concat(faults[:]...)
}

func TestTheShortRunHasEachKindAndEachMomentOfEachMode(t *testing.T) {
	kinds, modes := allKinds(), allModes()
	for seed := range uint64(20) {
		faults := planned(kinds, modes, 0, seed)
		for _, k := range kinds {
			if !slices.ContainsFunc(faults, func(f fault) bool { return f.kind == k }) {
				t.Errorf("seed %d has no %s", seed, k.name)
			}
		}
		for _, m := range modes {
			for _, at := range m.moments() {
				if !slices.ContainsFunc(faults, func(f fault) bool { return f.mode == m && f.moment == at }) {
					t.Errorf("seed %d has nothing for %s %s", seed, m.name, at)
				}
			}
		}
	}
}

func TestTheLongRunAimsEachKindAtEachMode(t *testing.T) {
	kinds, modes := allKinds(), allModes()
	faults := planned(kinds, modes, 1000, 1)
	for _, m := range modes {
		own := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.mode != m })
		if len(own)*len(modes) < 1000 {
			t.Errorf("%s has only %d faults", m.name, len(own))
		}
		for _, k := range kinds {
			if has := slices.ContainsFunc(own, func(f fault) bool { return f.kind == k }); has != (k.weightIn(m) > 0) {
				t.Errorf("%s has a %s: %t", m.name, k.name, has)
			}
		}
	}
}

func TestEachGuardCanBeTakenOut(t *testing.T) {
	for _, m := range allModes() {
		if !slices.ContainsFunc(allKinds(), func(k *kind) bool { return k.name == m.guard.kind && slices.Contains(k.momentsIn(m), m.guard.moment) }) {
			t.Errorf("%s has no %s %s", m.name, m.guard.kind, m.guard.moment)
		}
		for _, p := range m.guard.patches {
			if _, err := p.apply("../.."); err != nil {
				t.Error(err)
			}
		}
	}
}

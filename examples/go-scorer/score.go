package main

import (
	"fmt"
	"math"
	"slices"
)

// slots gives every slot of a request, in ascending order and with repeats.
func (m *model) slots(request map[string]any) ([]uint32, error) {
	hashesByFactor, err := m.factorHashes(request)
	if err != nil {
		return nil, err
	}
	mask := uint32(1)<<m.Bits - 1
	var slots []uint32
	for _, members := range m.Features {
		var hashes []uint32
		for i, member := range members {
			if i == 0 {
				hashes = hashesByFactor[member]
			} else {
				hashes = conjoin(hashes, hashesByFactor[member])
			}
		}
		for _, hash := range hashes {
			slots = append(slots, hash&mask)
		}
	}
	slices.Sort(slots)
	return slots, nil
}

func (m *model) factorHashes(request map[string]any) (map[string][]uint32, error) {
	hashesByFactor := make(map[string][]uint32)
	for _, in := range m.Inputs {
		value, present, err := field(request, in.Name)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", in.Name, err)
		}
		if !present {
			return nil, fmt.Errorf("input %q is absent", in.Name)
		}
		for _, f := range m.Factors {
			if f.Input != in.Name {
				continue
			}
			levels, err := m.levels(in, f, value)
			if err != nil {
				return nil, fmt.Errorf("input %q: %w", in.Name, err)
			}
			hashesByFactor[f.Name] = distinctHashes(f.Name, levels)
		}
	}
	return hashesByFactor, nil
}

func distinctHashes(factorName string, levels []string) []uint32 {
	seed := murmur3(factorName, 0)
	var hashes []uint32
	for _, level := range levels {
		hashes = append(hashes, murmur3(level, seed))
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

func conjoin(left, right []uint32) []uint32 {
	var mixed []uint32
	for _, a := range left {
		for _, b := range right {
			mixed = append(mixed, mix(a, b))
		}
	}
	return mixed
}

func (m *model) probability(slots []uint32) float64 {
	score := m.Intercept
	for _, slot := range slots {
		score += float64(m.weights[slot])
	}
	return 1 / (1 + math.Exp(-score))
}

package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const relativeTolerance = 1e-9

func (m *model) checkVectors(content []byte) error {
	var vectors []struct {
		Request     map[string]any
		Slots       []uint32
		Probability float64
	}
	if err := decodeJSON(content, &vectors); err != nil {
		return err
	}
	if len(vectors) == 0 {
		return errors.New("there are no vectors")
	}
	for i, want := range vectors {
		slots, err := m.slots(want.Request)
		if err != nil {
			return fmt.Errorf("vector %d: %w", i+1, err)
		}
		if !slices.Equal(slots, want.Slots) {
			return fmt.Errorf("vector %d: got the slots %v, expected %v", i+1, slots, want.Slots)
		}
		got := m.probability(slots)
		// Negated so that NaN fails too.
		if !(math.Abs(got-want.Probability) <= relativeTolerance*want.Probability) {
			return fmt.Errorf("vector %d: got the probability %v, expected %v", i+1, got, want.Probability)
		}
	}
	return nil
}

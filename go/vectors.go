package adcore

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const relativeTolerance = 1e-9

func (m *model) checkVectors(content []byte) error {
	var vectors []struct {
		Request     Request
		Slots       []uint32
		Probability float64
	}
	if err := decodeJSON(content, &vectors); err != nil {
		return err
	}
	if len(vectors) == 0 {
		return errors.New("there are no vectors")
	}
	s := m.scratches.Get().(*scratch)
	defer m.scratches.Put(s)
	for i, want := range vectors {
		got, err := m.score(s, want.Request)
		if err != nil {
			return fmt.Errorf("vector %d: %w", i+1, err)
		}
		if slots := m.slots(s); !slices.Equal(slots, want.Slots) {
			return fmt.Errorf("vector %d: got the slots %v, expected %v", i+1, slots, want.Slots)
		}
		// Negated so that NaN fails too.
		if !(math.Abs(got-want.Probability) <= relativeTolerance*want.Probability) {
			return fmt.Errorf("vector %d: got the probability %v, expected %v", i+1, got, want.Probability)
		}
	}
	return nil
}

// slots returns every slot of the request that was last scored in s, in ascending order and with repeats.
func (m *model) slots(s *scratch) (slots []uint32) {
	for _, members := range m.features {
		s.cross(members, 0, 0, func(hash uint32) { slots = append(slots, hash&m.mask) })
	}
	slices.Sort(slots)
	return slots
}

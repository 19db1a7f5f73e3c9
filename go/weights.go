package adcore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// An embedding has a vector for each of some slots, and one for all the others.
type embedding struct {
	rows   map[uint32]uint32
	rank   int
	values []float32
}

func (e *embedding) vector(slot uint32) []float32 {
	row, found := e.rows[slot]
	if !found {
		row = uint32(len(e.rows))
	}
	return e.values[int(row)*e.rank:][:e.rank]
}

// tensors is a safetensors file.
type tensors struct {
	header map[string]struct {
		Dtype   string
		Shape   []uint32
		Offsets [2]uint64 `json:"data_offsets"`
	}
	data []byte
}

func parseTensors(file []byte) (*tensors, error) {
	if len(file) < 8 || binary.LittleEndian.Uint64(file) > uint64(len(file)-8) {
		return nil, errors.New("the header is cut short")
	}
	dataStart := 8 + binary.LittleEndian.Uint64(file)
	t := &tensors{data: file[dataStart:]}
	return t, decodeJSON(file[8:dataStart], &t.header)
}

// read returns a tensor's elements and its shape, if it has this type and this many dimensions.
func read[T uint32 | float32](t *tensors, name, dtype string, dimensions int, convert func(uint32) T) ([]T, []uint32, error) {
	entry, count := t.header[name], uint64(1)
	for _, size := range entry.Shape {
		count *= uint64(size)
	}
	start, end := entry.Offsets[0], entry.Offsets[1]
	if entry.Dtype != dtype || len(entry.Shape) != dimensions || start > end || end > uint64(len(t.data)) || (end-start)/4 != count {
		return nil, nil, fmt.Errorf("expected %q to be a whole %s tensor of %d dimensions", name, dtype, dimensions)
	}
	elements := make([]T, count)
	for i := range elements {
		elements[i] = convert(binary.LittleEndian.Uint32(t.data[start+4*uint64(i):]))
	}
	return elements, entry.Shape, nil
}

// bySlot reads slots with their weights (in 1 dimension), or with their vectors and a last one (in 2).
func (t *tensors) bySlot(mask uint32, slotsName, valuesName string, dimensions int) ([]uint32, []float32, error) {
	slots, _, err := read(t, slotsName, "U32", 1, func(word uint32) uint32 { return word })
	if err != nil {
		return nil, nil, err
	}
	for i, slot := range slots {
		if slot > mask || i > 0 && slot <= slots[i-1] {
			return nil, nil, fmt.Errorf("expected %q to ascend, up to %d", slotsName, mask)
		}
	}
	values, shape, err := read(t, valuesName, "F32", dimensions, math.Float32frombits)
	if err != nil {
		return nil, nil, err
	}
	if int(shape[0]) != len(slots)+dimensions-1 {
		return nil, nil, fmt.Errorf("%q has the shape %v, which doesn't fit %d slots", valuesName, shape, len(slots))
	}
	if slices.ContainsFunc(values, func(each float32) bool { return each-each != 0 }) {
		return nil, nil, fmt.Errorf("%q has a value that isn't finite", valuesName)
	}
	return slots, values, nil
}

func (t *tensors) embedding(mask uint32, prefix string) (embedding, error) {
	slots, values, err := t.bySlot(mask, prefix+"slots", prefix+"vectors", 2)
	e := embedding{make(map[uint32]uint32, len(slots)), len(values) / (len(slots) + 1), values}
	for row, slot := range slots {
		e.rows[slot] = uint32(row)
	}
	return e, err
}

func (m *model) readWeights(file []byte) error {
	t, err := parseTensors(file)
	if err != nil {
		return err
	}
	slots, weights, err := t.bySlot(m.mask, "slots", "weights", 1)
	if err != nil {
		return err
	}
	// A float for every slot: a compact table costs a second cache miss for each feature.
	m.weights = make([]float32, 1<<m.Bits)
	preferHugePages(m.weights)
	for i, slot := range slots {
		m.weights[slot] = weights[i]
	}
	for n := range m.terms {
		sides := &m.terms[n].sides
		for side := range sides {
			if sides[side], err = t.embedding(m.mask, fmt.Sprintf("low_rank.%d.%d.", n, side)); err != nil {
				return err
			}
		}
		if sides[0].rank != sides[1].rank {
			return fmt.Errorf("low-rank term %d has the ranks %d and %d", n, sides[0].rank, sides[1].rank)
		}
	}
	return nil
}

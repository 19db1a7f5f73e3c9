package main

import (
	"encoding/binary"
	"errors"
	"math"
)

type tensor struct {
	Dtype   string
	Offsets [2]uint64 `json:"data_offsets"`
}

// parseWeights reads a safetensors file into a map, which gives 0 for every other slot.
func parseWeights(file []byte) (map[uint32]float32, error) {
	if len(file) < 8 || binary.LittleEndian.Uint64(file) > uint64(len(file)-8) {
		return nil, errors.New("the header is cut short")
	}
	dataStart := 8 + binary.LittleEndian.Uint64(file)
	var header struct{ Slots, Weights tensor }
	if err := decodeJSON(file[8:dataStart], &header); err != nil {
		return nil, err
	}
	slots, slotsOK := header.Slots.bytes(file[dataStart:], "U32")
	weights, weightsOK := header.Weights.bytes(file[dataStart:], "F32")
	if !slotsOK || !weightsOK || len(slots) != len(weights) {
		return nil, errors.New("expected U32 slots and F32 weights of equal length")
	}
	table := make(map[uint32]float32, len(slots)/4)
	for at := 0; at < len(slots); at += 4 {
		slot := binary.LittleEndian.Uint32(slots[at:])
		table[slot] = math.Float32frombits(binary.LittleEndian.Uint32(weights[at:]))
	}
	return table, nil
}

func (t tensor) bytes(data []byte, dtype string) ([]byte, bool) {
	start, end := t.Offsets[0], t.Offsets[1]
	if t.Dtype != dtype || start > end || end > uint64(len(data)) || (end-start)%4 != 0 {
		return nil, false
	}
	return data[start:end], true
}

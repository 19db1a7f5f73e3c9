package adcore

import "math/bits"

// murmur3 is MurmurHash3 x86_32.
func murmur3(text string, seed uint32) uint32 {
	hash, length := seed, len(text)
	var tail uint32 // Zero scrambles to zero, so an empty tail changes nothing.
	if length >= 4 {
		// Shifted out of the last four bytes, since a loop of varying length is mispredicted.
		tail = uint32(uint64(word(text[length-4:])) >> (32 - 8*(uint(length)%4)))
	} else {
		for i := range length {
			tail |= uint32(text[i]) << (8 * i)
		}
	}
	for ; len(text) >= 4; text = text[4:] {
		hash = bits.RotateLeft32(hash^scramble(word(text)), 13)*5 + 0xE6546B64
	}
	return avalanche(hash ^ scramble(tail) ^ uint32(length))
}

func word(text string) uint32 {
	text = text[:4]
	return uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
}

func scramble(block uint32) uint32 {
	return bits.RotateLeft32(block*0xCC9E2D51, 15) * 0x1B873593
}

func avalanche(hash uint32) uint32 {
	hash = (hash ^ hash>>16) * 0x85EBCA6B
	hash = (hash ^ hash>>13) * 0xC2B2AE35
	return hash ^ hash>>16
}

// mix folds the next member's hash into a conjunction's.
func mix(a, b uint32) uint32 {
	return avalanche(a*0x9E3779B1 + b)
}

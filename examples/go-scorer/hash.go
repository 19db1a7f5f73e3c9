package main

import (
	"encoding/binary"
	"math/bits"
)

// murmur3 is MurmurHash3 x86_32.
func murmur3(text string, seed uint32) uint32 {
	hash, rest := seed, []byte(text)
	for ; len(rest) >= 4; rest = rest[4:] {
		hash = bits.RotateLeft32(hash^scramble(rest), 13)*5 + 0xE6546B64
	}
	var tail [4]byte // Zeros scramble to zero, so an empty tail changes nothing.
	copy(tail[:], rest)
	return avalanche(hash ^ scramble(tail[:]) ^ uint32(len(text)))
}

func scramble(block []byte) uint32 {
	return bits.RotateLeft32(binary.LittleEndian.Uint32(block)*0xCC9E2D51, 15) * 0x1B873593
}

func avalanche(hash uint32) uint32 {
	hash = (hash ^ hash>>16) * 0x85EBCA6B
	hash = (hash ^ hash>>13) * 0xC2B2AE35
	return hash ^ hash>>16
}

func mix(a, b uint32) uint32 {
	return avalanche(a*0x9E3779B1 + b)
}

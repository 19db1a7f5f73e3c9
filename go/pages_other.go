//go:build !linux

package adcore

func preferHugePages([]float32) {}

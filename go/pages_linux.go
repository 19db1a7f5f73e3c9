package adcore

import (
	"os"
	"syscall"
	"unsafe"
)

// preferHugePages asks for a table to be kept in huge pages, since each lookup would otherwise miss the TLB too.
// A refusal costs only speed.
func preferHugePages(table []float32) {
	memory := unsafe.Slice((*byte)(unsafe.Pointer(&table[0])), 4*len(table))
	if len(memory) >= 4<<20 {
		toPage := -uintptr(unsafe.Pointer(&memory[0])) % uintptr(os.Getpagesize())
		_ = syscall.Madvise(memory[toPage:], syscall.MADV_HUGEPAGE)
	}
}

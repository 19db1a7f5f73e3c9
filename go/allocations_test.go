//go:build !race

// The race detector makes sync.Pool drop what it holds.

package adcore

import (
	"testing"
	"time"
)

func TestBuildingScoringAndRankingAllocateNothing(t *testing.T) {
	scorer := must(Load(newVersion(1).write(t)))
	nested := parse(`{"ad": 1.5, "device": {"os": 3}, "tags": ["a", 2.5, null], "price": "2", "ts": 1772445600, "unused": 1}`)
	ads, out := must(scorer.Prepare([]Request{{List("tags", "a", "b")}, {Missing("tags")}})), make([]float64, 2)
	id := int64(1000)
	allocations := testing.AllocsPerRun(100, func() {
		id++
		for _, request := range []Request{
			{Int("ad", id), Float("device.os", 0.25), List("tags", "a", "b"), Float("price", 2), Time("ts", time.Now()), Missing("unused")},
			{Text("unused", ""), Text("ts", "2026-03-08 02:30"), Text("price", " 1.5"), Text("tags", "a,7.0"), Text("ad", "TRUE"), Text("device.os", "ios")},
			{Float("ad", 0.5), Missing("device"), Int("tags", id), Bool("price", true), Text("ts", "2026-03-08T02:30:00+05:30"), Missing("unused")},
			nested,
		} {
			must(scorer.Score(request))
			must(scorer.Rank(out[:0], request, ads))
		}
	})
	if allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

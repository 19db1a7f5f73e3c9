package adcore

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

var workloadPath = flag.String("workload", "", "the file that benchmarks/go_scorer.py writes")

var sink uint32

// A workload is a version with many different requests, as rows of raw strings.
type workload struct {
	Folder           string
	Names, AdColumns []string
	Rows             [][]string
}

var parseWorkload = sync.OnceValue(func() (w *workload) {
	must(0, json.Unmarshal(must(os.ReadFile(*workloadPath)), &w))
	return w
})

func readWorkload(b *testing.B) (*workload, *Scorer) {
	if *workloadPath == "" {
		b.Skip("run python -m benchmarks go_scorer")
	}
	return parseWorkload(), must(Load(parseWorkload().Folder))
}

func (w *workload) fill(request Request, row int) Request {
	for i, text := range w.Rows[row%len(w.Rows)] {
		request = append(request, Text(w.Names[i], text))
	}
	return request
}

func BenchmarkScore(b *testing.B) {
	w, scorer := readWorkload(b)
	request := w.fill(nil, 0)
	b.ResetTimer()
	for i := range b.N {
		must(scorer.Score(w.fill(request[:0], i)))
	}
}

// BenchmarkLatency times each call, without the building of its request. The times include a reading of the clock.
func BenchmarkLatency(b *testing.B) {
	w, scorer := readWorkload(b)
	request, times, epoch := w.fill(nil, 0), make([]time.Duration, b.N), time.Now()
	var total time.Duration
	b.ResetTimer()
	for i := range times {
		for _, field := range w.fill(request[:0], i) {
			sink += murmur3(field.text, 0) // Brings the text into the cache, where one that was just parsed would be.
		}
		started := time.Since(epoch)
		must(scorer.Score(request))
		times[i] = time.Since(epoch) - started
		total += times[i]
	}
	b.StopTimer()
	slices.Sort(times)
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	b.ReportMetric(float64(times[b.N/2]), "median-ns")
	b.ReportMetric(float64(times[b.N*99/100]), "p99-ns")
}

func BenchmarkRank(b *testing.B) {
	w, scorer := readWorkload(b)
	ads := make([]Request, 1000)
	for i := range ads {
		ads[i] = slices.DeleteFunc(w.fill(nil, i), func(f Field) bool { return !slices.Contains(w.AdColumns, f.name) })
	}
	prepared, context, out := must(scorer.Prepare(ads)), w.fill(nil, 0), make([]float64, len(ads))
	b.ResetTimer()
	for i := range b.N {
		must(scorer.Rank(out[:0], w.fill(context[:0], i), prepared))
	}
}

func BenchmarkLoad(b *testing.B) {
	w, _ := readWorkload(b)
	b.ResetTimer()
	for range b.N {
		must(Load(w.Folder))
	}
}

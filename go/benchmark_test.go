package adcore

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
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

func readWorkload(b *testing.B) (*workload, *Scorer) {
	if *workloadPath == "" {
		b.Skip("run python -m benchmarks go_scorer")
	}
	w := new(workload)
	check(b, json.Unmarshal(must(os.ReadFile(*workloadPath)), w))
	return w, must(Load(w.Folder))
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

// BenchmarkScoreAlone leaves out the building of requests, by timing a few at a time.
func BenchmarkScoreAlone(b *testing.B) {
	w, scorer := readWorkload(b)
	var requests [8]Request
	var spent time.Duration
	calls := 0
	b.ResetTimer()
	for calls < b.N {
		for i := range requests {
			requests[i] = w.fill(requests[i][:0], calls+i)
			for _, field := range requests[i] {
				sink += murmur3(field.text, 0) // Brings the text into the cache, where one that was just parsed would be.
			}
		}
		started := time.Now()
		for _, request := range requests {
			must(scorer.Score(request))
		}
		spent, calls = spent+time.Since(started), calls+len(requests)
	}
	b.ReportMetric(float64(spent)/float64(calls), "ns/op")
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

package adcore

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("expected an error with %q, got %v", part, err)
	}
}

func TestAFileThatIsChangedCutOrGoneIsRefused(t *testing.T) {
	folder := newVersion(1).write(t)
	for _, name := range []string{"manifest.json", "manifest.sha256", "weights.safetensors", "vectors.json"} {
		path := filepath.Join(folder, name)
		content := must(os.ReadFile(path))
		for _, damaged := range [][]byte{nil, content[:20], append([]byte{'!'}, content[1:]...)} {
			check(t, os.WriteFile(path, damaged, 0o644))
			_, err := Load(folder)
			wantError(t, err, "corrupt")
		}
		check(t, os.Remove(path))
		_, err := Load(folder)
		wantError(t, err, name)
		check(t, os.WriteFile(path, content, 0o644))
		must(Load(folder))
	}
}

func TestNonsenseIsRefusedThoughItsChecksumsAgree(t *testing.T) {
	set := func(key string, to any) func(*version) { return func(v *version) { v.manifest[key] = to } }
	for _, each := range []struct {
		expected string
		change   func(*version)
	}{
		{"format_version is 3", func(v *version) { v.manifest["format_version"], v.manifest["inputs"] = 3, "other" }},
		{"format_version is 0", set("format_version", nil)},
		{"bits is 40", set("bits", 40)},
		{"bits is -1", set("bits", -1)},
		{"unknown time zone", set("timezone", "Nowhere/Land")},
		{"known factors", set("features", [][]string{{}})},
		{"known factors", set("features", [][]string{{"ad", "other"}})},
		{"known categories", set("low_rank", [][]string{{"ad"}})},
		{"known categories", set("low_rank", [][]string{{"ad", "tags"}})},
		{"low_rank.1.0.slots", set("low_rank", [][]string{{"ad", "os"}, {"os", "ad"}})},
		{"got the probability", set("intercept", -2.000001)},
		{"got the slots", set("features", [][]string{{"ad"}})},
		{"unknown kind", func(v *version) { v.record("inputs", 0)["kind"] = "image" }},
		{"separator", func(v *version) { v.record("inputs", 2)["separator"] = "" }},
		{"unknown input", func(v *version) { v.record("factors", 0)["input"] = "other" }},
		{"out of order", func(v *version) { v.record("factors", 3)["edges"] = []int{2, 1} }},
		{"unknown part", func(v *version) { v.record("factors", 4)["part"] = "month" }},
		{"no vectors", func(v *version) { v.vectors = nil }},
		{"F32 tensor", func(v *version) { v.data = v.data[:len(v.data)-1] }},
		{"U32 tensor", func(v *version) { v.add("slots", "I32", []int32{1}, 1) }},
		{"to ascend", func(v *version) { v.add("slots", "U32", []uint32{256}, 1) }},
		{"to ascend", func(v *version) { v.add("slots", "U32", []uint32{2, 1}, 2) }},
		{"doesn't fit", func(v *version) { v.add("weights", "F32", []float32{1}, 1) }},
		{"the ranks 2 and 1", func(v *version) { v.add("low_rank.0.1.vectors", "F32", make([]float32, 128), 128, 1) }},
		{"isn't finite", func(v *version) { v.add("weights", "F32", append(make([]float32, 255), float32(math.NaN())), 256) }},
	} {
		v := newVersion(1)
		each.change(v)
		_, err := Load(v.write(t))
		wantError(t, err, each.expected)
	}
}

func TestNoDamageToTheWeightsHeaderPanics(t *testing.T) {
	v, from := newVersion(1), new(manifest)
	check(t, json.Unmarshal(must(json.Marshal(v.manifest)), from))
	file, m, request := v.tensors(), must(newModel(from)), parse(plainJSON)
	for at, original := range file[:len(file)-len(v.data)] {
		if m.readWeights(file[:at]) == nil {
			t.Fatalf("took a file of %d bytes", at)
		}
		for _, damaged := range []byte{'0', '9', 0xFF} {
			if file[at] = damaged; m.readWeights(file) == nil {
				must(m.score(m.scratches.Get().(*scratch), request))
			}
		}
		file[at] = original
	}
}

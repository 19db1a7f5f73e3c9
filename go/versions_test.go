package adcore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-12*b }

func parse(text string) (request Request) {
	must(0, json.Unmarshal([]byte(text), &request))
	return request
}

type object = map[string]any

// A version is a made-up one of format 2, in parts that a test can change before they are written.
type version struct {
	manifest, header object
	data             []byte
	vectors          []object
}

const plainJSON = `{"ad": "a", "device.os": "ios", "tags": "x,y", "price": 1.5, "ts": "2026-03-08T06:59:00Z", "unused": null}`

// newVersion has a weight in every slot, and they differ with the number. Its test vector is this package's own
// result: tests/serving/test_go.py is what compares results with Python's.
func newVersion(number int) *version {
	v := &version{header: object{}}
	must(0, json.Unmarshal([]byte(`{
		"format_version": 2, "trained_until": "2026-01-01T00:00:00Z", "bits": 8, "intercept": -2,
		"missing": ["null", "-1"], "timezone": "America/New_York", "time_format": null,
		"inputs": [
			{"name": "ad", "kind": "category", "respell": ["float32"]}, {"name": "device.os", "kind": "category"},
			{"name": "tags", "kind": "list", "separator": ","}, {"name": "price", "kind": "number"},
			{"name": "ts", "kind": "time"}, {"name": "unused", "kind": "category"}],
		"factors": [
			{"name": "ad", "input": "ad"}, {"name": "os", "input": "device.os"}, {"name": "tags", "input": "tags"},
			{"name": "price", "input": "price", "edges": [1, 2]}, {"name": "hour", "input": "ts", "part": "hour_of_day"}],
		"features": [["ad"], ["os"], ["tags"], ["price"], ["hour"], ["ad", "os"], ["ad", "tags"], ["ad", "hour", "price"]],
		"low_rank": [["ad", "os"]]}`), &v.manifest))
	v.manifest["version"] = fmt.Sprint("v", number)
	slots, weights := make([]uint32, 256), make([]float32, 256)
	for slot := range slots {
		slots[slot], weights[slot] = uint32(slot), float32(math.Sin(float64(slot*number)))/4
	}
	v.add("slots", "U32", slots, 256)
	v.add("weights", "F32", weights, 256)
	for _, side := range []string{"low_rank.0.0.", "low_rank.0.1."} {
		v.add(side+"slots", "U32", slots[:127], 127)
		v.add(side+"vectors", "F32", weights, 128, 2)
	}

	from := new(manifest)
	must(0, json.Unmarshal(must(json.Marshal(v.manifest)), from))
	m := must(newModel(from))
	must(0, m.readWeights(v.tensors()))
	s := m.scratches.Get().(*scratch)
	probability := must(m.score(s, parse(plainJSON)))
	v.vectors = []object{{"request": json.RawMessage(plainJSON), "slots": m.slots(s), "probability": probability}}
	return v
}

func (v *version) add(name, dtype string, elements any, shape ...int) {
	start, buffer := len(v.data), bytes.NewBuffer(v.data)
	must(0, binary.Write(buffer, binary.LittleEndian, elements))
	v.data = buffer.Bytes()
	v.header[name] = object{"dtype": dtype, "shape": shape, "data_offsets": []int{start, len(v.data)}}
}

func (v *version) tensors() []byte {
	header := must(json.Marshal(v.header))
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), v.data...)
}

// record returns an entry of one of the manifest's lists.
func (v *version) record(list string, index int) object {
	return v.manifest[list].([]any)[index].(object)
}

// write puts the version into a new folder, with checksums that agree.
func (v *version) write(t testing.TB) string {
	folder := t.TempDir()
	put := func(name string, content []byte) string {
		check(t, os.WriteFile(filepath.Join(folder, name), content, 0o644))
		return fmt.Sprintf("%x", sha256.Sum256(content))
	}
	v.manifest["files"] = object{
		"weights.safetensors": put("weights.safetensors", v.tensors()),
		"vectors.json":        put("vectors.json", must(json.Marshal(v.vectors))),
	}
	put("manifest.sha256", []byte(put("manifest.json", must(json.Marshal(v.manifest)))+"  manifest.json\n"))
	return folder
}

// makeCurrent switches a mirror's link in one step, as `adcore fetch` does.
func makeCurrent(t testing.TB, mirror, folder string) {
	check(t, os.Symlink(folder, filepath.Join(mirror, "next")))
	check(t, os.Rename(filepath.Join(mirror, "next"), filepath.Join(mirror, "current")))
}

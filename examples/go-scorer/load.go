package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
	_ "time/tzdata" // The host may have no zone database.
	"unicode/utf8"
)

type input struct{ Name, Kind, Separator string }

type factor struct {
	Name, Input, Part string
	Edges             []float64
}

// A model is the manifest's keys, and what load derives from them.
type model struct {
	Inputs     []input
	Missing    []string
	Timezone   string
	TimeFormat *string `json:"time_format"`
	Factors    []factor
	Features   [][]string
	Bits       uint
	Intercept  float64
	Files      map[string]string

	zone    *time.Location
	weights map[uint32]float32
}

// load returns a model only if its checksums and its test vectors agree.
func load(link string) (*model, error) {
	// Resolved once, since a fetch may move the link between two reads.
	folder, err := filepath.EvalSymlinks(link)
	if err != nil {
		return nil, err
	}
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	if m.zone, err = time.LoadLocation(m.Timezone); err != nil {
		return nil, err
	}
	tensors, err := readVerified(folder, "weights.safetensors", m.Files["weights.safetensors"])
	if err != nil {
		return nil, err
	}
	if m.weights, err = parseWeights(tensors); err != nil {
		return nil, fmt.Errorf("weights.safetensors: %w", err)
	}
	vectors, err := readVerified(folder, "vectors.json", m.Files["vectors.json"])
	if err != nil {
		return nil, err
	}
	if err := m.checkVectors(vectors); err != nil {
		return nil, fmt.Errorf("vectors.json: %w", err)
	}
	return m, nil
}

func readManifest(folder string) (*model, error) {
	digest, err := os.ReadFile(filepath.Join(folder, "manifest.sha256"))
	if err != nil {
		return nil, err
	}
	content, err := readVerified(folder, "manifest.json", string(digest[:min(64, len(digest))]))
	if err != nil {
		return nil, err
	}
	// The version comes first, since another format may give the other keys other types.
	var format struct {
		Version int `json:"format_version"`
	}
	if err := decodeJSON(content, &format); err != nil {
		return nil, fmt.Errorf("manifest.json: %w", err)
	}
	if format.Version != 1 {
		return nil, fmt.Errorf("manifest.json: format_version is %d, and only 1 is supported", format.Version)
	}
	var m model
	if err := decodeJSON(content, &m); err != nil {
		return nil, fmt.Errorf("manifest.json: %w", err)
	}
	return &m, nil
}

func readVerified(folder, name, digest string) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(folder, name))
	if err == nil && fmt.Sprintf("%x", sha256.Sum256(content)) != digest {
		return nil, fmt.Errorf("%s: the SHA-256 differs from the recorded one", name)
	}
	return content, err
}

func decodeJSON(content []byte, target any) error {
	// The decoder alone would repair bad UTF-8 and overlook trailing text.
	if !utf8.Valid(content) || !json.Valid(content) {
		return errors.New("malformed JSON or UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber() // A float64 would drop digits of a long integer.
	return decoder.Decode(target)
}

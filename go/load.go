package adcore

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// A manifest is what scoring needs of a version's manifest.json.
type manifest struct {
	Version      string
	TrainedUntil time.Time `json:"trained_until"`
	Inputs       []struct {
		Name, Kind, Separator string
		Respell               []string
	}
	Missing    []string
	Timezone   string
	TimeFormat string `json:"time_format"`
	Factors    []factorRecord
	Features   [][]string
	LowRank    [][]string `json:"low_rank"`
	Bits       int
	Intercept  float64
	Files      map[string]string

	folder string
	digest string // Its SHA-256, which covers the other files' too.
}

type factorRecord struct {
	Name, Input, Part string
	Edges             []float64
}

// versionPath returns a mirror's link to its live version, or else the path itself.
func versionPath(path string) string {
	link := filepath.Join(path, "current")
	if _, err := os.Lstat(link); err == nil {
		return link
	}
	return path
}

func readManifest(link string) (*manifest, error) {
	// Resolved once, since a fetch may move the link between two reads.
	folder, err := filepath.EvalSymlinks(link)
	if err != nil {
		return nil, err
	}
	digest, err := os.ReadFile(filepath.Join(folder, "manifest.sha256"))
	if err != nil {
		return nil, err
	}
	m := &manifest{folder: folder, digest: string(digest[:min(64, len(digest))])}
	return m, m.readFile("manifest.json", m.digest, func(content []byte) error {
		// The format comes first, since another one may give the other keys other types.
		var format struct {
			Version int `json:"format_version"`
		}
		if err := decodeJSON(content, &format); err != nil {
			return err
		}
		if format.Version != 1 && format.Version != 2 {
			return fmt.Errorf("format_version is %d, but this scorer reads 1 and 2; upgrade it", format.Version)
		}
		return decodeJSON(content, m)
	})
}

// load returns the manifest's model only if its checksums and its test vectors agree.
func (from *manifest) load() (*model, error) {
	m, err := newModel(from)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(from.folder, "manifest.json"), err)
	}
	if err := m.readFile("weights.safetensors", m.Files["weights.safetensors"], m.readWeights); err != nil {
		return nil, err
	}
	if err := m.readFile("vectors.json", m.Files["vectors.json"], m.checkVectors); err != nil {
		return nil, err
	}
	return m, nil
}

// readFile parses one of the version's files, if it has the expected SHA-256.
func (from *manifest) readFile(name, digest string, parse func([]byte) error) error {
	path := filepath.Join(from.folder, name)
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if found := fmt.Sprintf("%x", sha256.Sum256(content)); found != digest {
		return fmt.Errorf("%s: corrupt: its SHA-256 begins %.12q, not %.12q", path, found, digest)
	}
	if err := parse(content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

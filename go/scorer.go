// Package adcore scores requests with the click models that adcore publishes, in the formats of docs/format.md.
//
// [Load] reads one version, and [Follow] keeps to the live one. Goroutines may share a [Scorer], a [Follower]
// and [Candidates]. No call changes a [Request], so a caller may reuse its own.
package adcore

import (
	"sync/atomic"
	"time"
)

// A Scorer gives the probabilities of a published model. Make one with [Load] or [Follow].
type Scorer struct {
	model atomic.Pointer[model]
}

// Load reads the live version in a folder that `adcore fetch` fills, or the folder of one version.
// It verifies the format, the checksums and the test vectors.
func Load(folder string) (*Scorer, error) {
	manifest, err := readManifest(versionPath(folder))
	if err != nil {
		return nil, err
	}
	m, err := manifest.load()
	if err != nil {
		return nil, err
	}
	scorer := new(Scorer)
	scorer.model.Store(m)
	return scorer, nil
}

// Version returns the name of the version in use.
func (s *Scorer) Version() string { return s.model.Load().Version }

// Age returns the time since the newest row that the model learned from.
func (s *Scorer) Age() time.Duration { return time.Since(s.model.Load().TrainedUntil) }

// Inputs returns the names that a request must have.
func (s *Scorer) Inputs() []string { return s.model.Load().inputNames() }

// Score returns a request's probability, or an [InputError]. It doesn't allocate.
func (s *Scorer) Score(request Request) (float64, error) {
	m := s.model.Load()
	scratch := m.scratches.Get().(*scratch)
	defer m.scratches.Put(scratch)
	return m.score(scratch, request)
}

func (m *model) score(s *scratch, request Request) (float64, error) {
	m.locate(s, request)
	if err := m.readInputs(s, request, m.everyInput); err != nil {
		return 0, err
	}
	return probability(m.Intercept + m.sum(s, &m.all)), nil
}

func (from *manifest) inputNames() (names []string) {
	for _, record := range from.Inputs {
		names = append(names, record.Name)
	}
	return names
}

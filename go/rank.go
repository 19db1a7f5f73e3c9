package adcore

import (
	"fmt"
	"slices"
	"sync/atomic"
)

// Candidates are ads that are hashed once, and again on their first use after a swap. [Scorer.Prepare] makes them.
type Candidates struct {
	requests []Request
	hashed   atomic.Pointer[hashedCandidates]
}

// hashedCandidates are candidates as one version sees them. They don't point to it, so an old model can be freed.
type hashedCandidates struct {
	digest         string
	required       []int      // The inputs that the context must give.
	optional       []int      // Nested inputs that all the candidates' objects lack: missing, unless the context gives them.
	factors, lists []int      // The candidates' factors with one level, and with a set.
	hashes         []uint32   // By candidate, and then by `factors`.
	sets           [][]uint32 // By candidate, and then by `lists`.
	logOdds        []float64  // By candidate: the part that is the same in any context.
	context, joint featureSet
}

// Prepare copies and hashes candidates, for many calls to [Scorer.Rank]. They must all give the same inputs.
func (s *Scorer) Prepare(candidates []Request) (*Candidates, error) {
	prepared := &Candidates{requests: make([]Request, len(candidates))}
	for i, request := range candidates {
		request = slices.Clone(request)
		for at := range request {
			request[at].items = slices.Clone(request[at].items)
		}
		prepared.requests[i] = request
	}
	if _, err := prepared.hashedFor(s.model.Load()); err != nil {
		return nil, err
	}
	return prepared, nil
}

// Rank appends each candidate's probability to `out`, in the candidates' order and all from one version.
// The context gives the inputs that the candidates don't. With room in `out`, Rank doesn't allocate.
func (s *Scorer) Rank(out []float64, context Request, candidates *Candidates) ([]float64, error) {
	m := s.model.Load()
	hashed, err := candidates.hashedFor(m)
	if err != nil || len(candidates.requests) == 0 {
		return out, err
	}
	return m.rank(out, context, hashed)
}

func (m *model) rank(out []float64, context Request, hashed *hashedCandidates) ([]float64, error) {
	s := m.scratches.Get().(*scratch)
	defer m.scratches.Put(s)
	m.locate(s, context)
	if err := m.readInputs(s, context, hashed.required); err != nil {
		return out, err
	}
	for i, index := range hashed.optional {
		if m.presenceOf(s, context, index) == absent {
			_ = m.readValue(s, &m.inputs[index], &value{}) // Any input takes a missing value.
		} else if err := m.readInputs(s, context, hashed.optional[i:i+1]); err != nil {
			return out, err
		}
	}
	shared := m.sum(s, &hashed.context)
	out = slices.Grow(out, len(hashed.logOdds))
	for number, own := range hashed.logOdds {
		for i, factor := range hashed.factors {
			s.hashes[factor] = hashed.hashes[number*len(hashed.factors)+i]
		}
		for i, factor := range hashed.lists {
			s.sets[factor] = hashed.sets[number*len(hashed.lists)+i]
		}
		out = append(out, probability(own+shared+m.sum(s, &hashed.joint)))
	}
	return out, nil
}

// hashedFor takes no lock. Calls that meet a new version together each hash for themselves, and none waits.
func (c *Candidates) hashedFor(m *model) (*hashedCandidates, error) {
	if hashed := c.hashed.Load(); hashed != nil && hashed.digest == m.digest {
		return hashed, nil
	}
	hashed, err := m.hashCandidates(c.requests)
	if err == nil {
		c.hashed.Store(hashed)
	}
	return hashed, err
}

func (m *model) hashCandidates(requests []Request) (*hashedCandidates, error) {
	s := m.scratches.Get().(*scratch)
	defer m.scratches.Put(s)
	furthest := make([]presence, len(m.inputs))
	for _, request := range requests {
		m.locate(s, request)
		for index := range furthest {
			furthest[index] = max(furthest[index], m.presenceOf(s, request, index))
		}
	}
	var inputs [given + 1][]int
	for index, found := range furthest {
		inputs[found] = append(inputs[found], index)
	}
	hashed := &hashedCandidates{digest: m.digest, required: inputs[absent], optional: inputs[lacking]}
	own := m.split(hashed, inputs[given])
	for number, request := range requests {
		m.locate(s, request)
		if err := m.readInputs(s, request, inputs[given]); err != nil {
			return nil, fmt.Errorf("candidate %d: %w", number, err)
		}
		for _, factor := range hashed.factors {
			hashed.hashes = append(hashed.hashes, s.hashes[factor])
		}
		for _, factor := range hashed.lists {
			hashed.sets = append(hashed.sets, slices.Clone(s.sets[factor]))
		}
		hashed.logOdds = append(hashed.logOdds, m.Intercept+m.sum(s, &own))
	}
	return hashed, nil
}

// presenceOf counts a faulty input as given, so that reading it reports the fault.
func (m *model) presenceOf(s *scratch, request Request, index int) presence {
	if s.positions[index] < 0 {
		if _, found, err := request.findNested(m.inputs[index].name); err == nil {
			return found
		}
	}
	return given
}

// split divides the features by who gives their inputs, and returns those that a candidate decides alone.
func (m *model) split(hashed *hashedCandidates, candidateInputs []int) featureSet {
	isOwn := make([]bool, len(m.Factors))
	for _, index := range candidateInputs {
		for _, f := range m.inputs[index].factors {
			if isOwn[f.index] = true; m.inputs[index].kind == listInput {
				hashed.lists = append(hashed.lists, f.index)
			} else {
				hashed.factors = append(hashed.factors, f.index)
			}
		}
	}
	some := func(factors []int, own bool) bool {
		return slices.ContainsFunc(factors, func(factor int) bool { return isOwn[factor] == own })
	}
	hashed.context = m.subset(func(factors []int) bool { return !some(factors, true) })
	hashed.joint = m.subset(func(factors []int) bool { return some(factors, true) && some(factors, false) })
	return m.subset(func(factors []int) bool { return !some(factors, false) })
}

package adcore

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // The host may have no zone database.
)

// A model is one version, ready to score. It never changes once loaded, so calls need no lock.
type model struct {
	*manifest
	zone          *time.Location
	missingLevels []string // The manifest's missing texts, made canonical.
	endings       endings
	inputs        []input
	inputIndex    map[string]int
	everyInput    []int // 0, 1 and so on.
	features      []feature
	terms         []term
	all           featureSet
	weights       []float32 // By slot.
	mask          uint32    // From a hash to its slot.
	scratches     sync.Pool
}

type inputKind uint8

const (
	categoryInput inputKind = iota
	numberInput
	listInput
	timeInput
)

var inputKinds = map[string]inputKind{"category": categoryInput, "number": numberInput, "list": listInput, "time": timeInput}

type input struct {
	name           string
	kind           inputKind
	narrowsFloats  bool // Whether it has the respelling "float32".
	factors        []factor
	separator      string
	missingNumbers []float64
}

type factor struct {
	index       int // In the manifest, and in a scratch.
	seed, empty uint32
	isHour      bool
	edges       []float64
	numbered    []uint32 // The hashes of the levels "0", "1" and so on, for a number or a time.
}

// newModel checks that a manifest makes sense, and returns its model without the weights.
func newModel(from *manifest) (m *model, err error) {
	m = &model{manifest: from, inputIndex: map[string]int{}}
	if m.Bits < 8 || m.Bits > 28 {
		return nil, fmt.Errorf("bits is %d, not 8 to 28", m.Bits)
	}
	if m.zone, err = time.LoadLocation(m.Timezone); err != nil {
		return nil, err
	}
	m.mask, m.endings = 1<<m.Bits-1, specialEndings(m.Missing)
	for _, text := range m.Missing {
		m.missingLevels = append(m.missingLevels, canonical(text))
	}
	for _, step := range []func() error{m.addInputs, m.addFactors, m.addFeatures} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	m.all = m.subset(func([]int) bool { return true })
	m.scratches.New = func() any {
		return &scratch{
			positions: make([]int, len(m.inputs)),
			hashes:    make([]uint32, len(m.Factors)),
			sets:      make([][]uint32, len(m.Factors)),
			slots:     make([]uint32, len(m.features)),
		}
	}
	return m, nil
}

func (m *model) addInputs() error {
	for index, record := range m.Inputs {
		kind, known := inputKinds[record.Kind]
		if _, repeated := m.inputIndex[record.Name]; repeated || !known || kind == listInput && record.Separator == "" {
			return fmt.Errorf("input %q is repeated, of an unknown kind, or a list without a separator", record.Name)
		}
		in := input{name: record.Name, kind: kind, separator: record.Separator}
		in.narrowsFloats = slices.Contains(record.Respell, "float32")
		for _, text := range m.Missing {
			if number, ok := parseDecimal(strings.TrimSpace(text)); ok {
				in.missingNumbers = append(in.missingNumbers, number)
				if in.narrowsFloats && math.Abs(number) < 1e38 {
					in.missingNumbers = append(in.missingNumbers, float64(float32(number)))
				}
			}
		}
		m.inputs, m.inputIndex[in.name] = append(m.inputs, in), index
		m.everyInput = append(m.everyInput, index)
	}
	return nil
}

func (m *model) addFactors() error {
	for index, record := range m.Factors {
		at, known := m.inputIndex[record.Input]
		if !known {
			return fmt.Errorf("factor %q has the unknown input %q", record.Name, record.Input)
		}
		in, seed, count := &m.inputs[at], murmur3(record.Name, 0), 0
		f := factor{index: index, seed: seed, empty: murmur3("", seed), isHour: record.Part == "hour_of_day", edges: record.Edges}
		switch {
		case in.kind == numberInput && slices.IsSorted(f.edges):
			count = len(f.edges) + 1
		case in.kind == timeInput && (f.isHour || record.Part == "day_of_week"):
			count = 24
		case in.kind == numberInput, in.kind == timeInput:
			return fmt.Errorf("factor %q has edges out of order, or an unknown part", record.Name)
		}
		for level := range count {
			f.numbered = append(f.numbered, murmur3(strconv.Itoa(level), seed))
		}
		in.factors = append(in.factors, f)
	}
	return nil
}

func (m *model) addFeatures() error {
	for _, names := range m.Features {
		members := m.factorIndices(names)
		if len(members) < 1 || len(members) > 4 {
			return fmt.Errorf("the feature %q is not one to four known factors", names)
		}
		m.features = append(m.features, members)
	}
	for _, names := range m.LowRank {
		pair := m.factorIndices(names)
		if len(pair) != 2 || m.kindOf(pair[0]) != categoryInput || m.kindOf(pair[1]) != categoryInput {
			return fmt.Errorf("the low-rank term %q is not a pair of known categories", names)
		}
		m.terms = append(m.terms, term{factors: [2]int(pair)})
	}
	return nil
}

func (m *model) kindOf(factor int) inputKind {
	return m.inputs[m.inputIndex[m.Factors[factor].Input]].kind
}

// factorIndices returns nil if any of the names is unknown.
func (m *model) factorIndices(names []string) (members feature) {
	for _, name := range names {
		index := slices.IndexFunc(m.Factors, func(record factorRecord) bool { return record.Name == name })
		if index < 0 {
			return nil
		}
		members = append(members, index)
	}
	return members
}

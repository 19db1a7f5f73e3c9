package adcore

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

const (
	maxTextBytes = 65536
	maxListItems = 2000
)

var (
	errLongText = fmt.Errorf("text of more than %d bytes", maxTextBytes)
	errLongList = fmt.Errorf("more than %d items", maxListItems)
)

// scratch is the memory that one call works in. Each model has a pool of them.
type scratch struct {
	positions []int      // By input: its field in the request, or -1.
	guesses   [256]int   // By field: the input that it gave last time.
	hashes    []uint32   // By factor: the hash of its level, unless it is a list.
	sets      [][]uint32 // By factor: the hashes of a list's levels.
	items     []uint32   // Holds the sets.
	digits    [32]byte   // Holds a number's text.
	slots     []uint32   // Has room for a slot of each feature.
}

// locate starts on a request, by finding the field of each input.
func (m *model) locate(s *scratch, request Request) {
	s.items = s.items[:0]
	for i := range s.positions {
		s.positions[i] = -1
	}
	for at := range request {
		// A bidder tends to keep its order of fields, and comparing a name is quicker than looking it up.
		name, guess := request[at].name, &s.guesses[at%len(s.guesses)]
		if *guess >= len(m.inputs) || m.inputs[*guess].name != name {
			index, known := m.inputIndex[name]
			if !known {
				continue
			}
			*guess = index
		}
		s.positions[*guess] = at
	}
}

// readInputs hashes the levels of some inputs of a located request into s.
func (m *model) readInputs(s *scratch, request Request, indices []int) error {
	for _, index := range indices {
		in, at := &m.inputs[index], s.positions[index]
		var err error
		if at < 0 {
			err = m.readNested(s, in, request)
		} else if v := &request[at].value; in.kind == categoryInput && len(in.factors) == 1 && v.kind == textValue && m.endings.isPlain(v.text) {
			s.hashes[in.factors[0].index] = murmur3(v.text, in.factors[0].seed) // The usual case, spared three calls.
		} else {
			err = m.readValue(s, in, v)
		}
		if err != nil {
			return &InputError{in.name, err}
		}
	}
	return nil
}

func (m *model) readNested(s *scratch, in *input, request Request) error {
	v, found, err := request.findNested(in.name)
	if found == absent {
		return cmp.Or(err, ErrAbsent)
	}
	return m.readValue(s, in, &v)
}

func (m *model) readValue(s *scratch, in *input, v *value) error {
	switch {
	case len(in.factors) == 0:
		return nil
	case in.kind == numberInput:
		return m.readNumber(s, in, v)
	case in.kind == listInput:
		return m.readList(s, in, v)
	case in.kind == timeInput:
		return m.readTime(s, in, v)
	}
	text, err := in.textOf(v, &s.digits)
	if len(text) > maxTextBytes {
		return errLongText
	}
	text = m.level(text)
	for i := range in.factors {
		f := &in.factors[i]
		s.hashes[f.index] = murmur3(text, f.seed)
	}
	return err
}

// level returns canonical text, which is empty for a missing value.
func (m *model) level(text string) string {
	if text = canonical(text); slices.Contains(m.missingLevels, text) {
		return ""
	}
	return text
}

func (m *model) readNumber(s *scratch, in *input, v *value) error {
	number, err := m.numberOf(in, v)
	for i := range in.factors {
		f := &in.factors[i]
		if math.IsNaN(number) {
			s.hashes[f.index] = f.empty
		} else {
			s.hashes[f.index] = f.numbered[sort.Search(len(f.edges), func(i int) bool { return f.edges[i] > number })]
		}
	}
	return err
}

func (m *model) readTime(s *scratch, in *input, v *value) error {
	moment, present, err := m.timeOf(in, v, &s.digits)
	moment = moment.In(m.zone)
	for i := range in.factors {
		switch f := &in.factors[i]; {
		case !present:
			s.hashes[f.index] = f.empty
		case f.isHour:
			s.hashes[f.index] = f.numbered[moment.Hour()]
		default:
			s.hashes[f.index] = f.numbered[(moment.Weekday()+6)%7] // Go counts from Sunday.
		}
	}
	return err
}

func (m *model) readList(s *scratch, in *input, v *value) error {
	for i := range in.factors {
		f, start := &in.factors[i], len(s.items)
		if err := m.appendItems(s, in, f, v); err != nil {
			return err
		}
		if len(s.items) == start {
			s.items = append(s.items, f.empty)
		}
		slices.Sort(s.items[start:])
		s.sets[f.index] = slices.Compact(s.items[start:])
	}
	return nil
}

// appendItems hashes the items of a Go slice, a JSON array or a separated text into s.items.
func (m *model) appendItems(s *scratch, in *input, f *factor, v *value) error {
	array, isArray := v.nested.([]any)
	if len(array)+len(v.items) > maxListItems {
		return errLongList
	}
	var err error
	switch {
	case v.kind == stringsValue:
		for i := 0; i < len(v.items) && err == nil; i++ {
			err = m.appendItem(s, f, v.items[i])
		}
	case isArray:
		for i := 0; i < len(array) && err == nil; i++ {
			item := valueOf(array[i])
			var text string
			if text, err = in.textOf(&item, &s.digits); err == nil {
				err = m.appendItem(s, f, text)
			}
		}
	default:
		var text, piece string
		if text, err = in.textOf(v, &s.digits); strings.Count(text, in.separator) >= maxListItems {
			return errLongList
		}
		for text != "" && err == nil {
			piece, text, _ = strings.Cut(text, in.separator)
			err = m.appendItem(s, f, piece)
		}
	}
	return err
}

func (m *model) appendItem(s *scratch, f *factor, text string) error {
	if len(text) > maxTextBytes {
		return errLongText
	}
	if text = m.level(text); text != "" {
		s.items = append(s.items, murmur3(text, f.seed))
	}
	return nil
}

package adcore

import (
	"math"
	"slices"
)

// A feature lists the indices of its factors.
type feature []int

// A featureSet is some of a model's features and low-rank terms, grouped so that the common ones have short loops.
type featureSet struct {
	singles []int
	pairs   [][2]int
	longer  []feature
	lists   []feature // Those with a list among their factors, of any length.
	terms   []int     // Indices into model.terms.
}

// A term is a low-rank term: the dot product of a vector for each of two factors.
type term struct {
	factors [2]int
	sides   [2]embedding
}

// subset returns the features and terms whose factors meet a condition.
func (m *model) subset(keep func(factors []int) bool) (set featureSet) {
	for _, members := range m.features {
		switch {
		case !keep(members):
		case slices.ContainsFunc(members, func(factor int) bool { return m.kindOf(factor) == listInput }):
			set.lists = append(set.lists, members)
		case len(members) == 1:
			set.singles = append(set.singles, members[0])
		case len(members) == 2:
			set.pairs = append(set.pairs, [2]int(members))
		default:
			set.longer = append(set.longer, members)
		}
	}
	for index := range m.terms {
		if keep(m.terms[index].factors[:]) {
			set.terms = append(set.terms, index)
		}
	}
	return set
}

// sum returns what a set of features adds to the log odds, given the levels in s.
func (m *model) sum(s *scratch, set *featureSet) (total float64) {
	hashes, weights, mask := s.hashes, m.weights, m.mask
	slots := s.slots[:len(set.pairs)]
	for i, pair := range set.pairs {
		slots[i] = mix(hashes[pair[0]], hashes[pair[1]]) & mask
	}
	for _, members := range set.longer {
		hash := hashes[members[0]]
		for _, member := range members[1:] {
			hash = mix(hash, hashes[member])
		}
		slots = append(slots, hash&mask)
	}
	// In a loop of their own, many lookups wait for memory at once.
	for _, slot := range slots {
		total += float64(weights[slot])
	}
	var alone float64 // A sum of its own needn't wait for those.
	for _, factor := range set.singles {
		alone += float64(weights[hashes[factor]&mask])
	}
	total += alone
	for _, members := range set.lists {
		total += m.sumCrossed(s, members)
	}
	for _, index := range set.terms {
		t := &m.terms[index]
		left, right := t.sides[0].vector(hashes[t.factors[0]]&mask), t.sides[1].vector(hashes[t.factors[1]]&mask)
		for i, each := range left {
			total += float64(each) * float64(right[i])
		}
	}
	return total
}

// sumCrossed is apart from sum, whose total a closure would keep out of the registers.
func (m *model) sumCrossed(s *scratch, members feature) (total float64) {
	s.cross(members, 0, 0, func(hash uint32) { total += float64(m.weights[hash&m.mask]) })
	return total
}

// cross visits the hash of each way of picking one level from every member. `prefix` is that of members[:depth].
func (s *scratch) cross(members feature, depth int, prefix uint32, visit func(hash uint32)) {
	factor := members[depth]
	picks := s.sets[factor]
	if picks == nil {
		picks = s.hashes[factor : factor+1]
	}
	for _, hash := range picks {
		if depth > 0 {
			hash = mix(prefix, hash)
		}
		if depth+1 < len(members) {
			s.cross(members, depth+1, hash, visit)
		} else {
			visit(hash)
		}
	}
}

func probability(logOdds float64) float64 {
	return 1 / (1 + math.Exp(-logOdds))
}

package adcore

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTypedFieldsScoreAsTheirJSONDoes(t *testing.T) {
	scorer := must(Load(newVersion(1).write(t)))
	plain := parse(plainJSON)
	for text, field := range map[string]Field{
		`{"ad": "-70"}`:                  Int("ad", -70),
		`{"ad": null}`:                   Int("ad", -1),
		`{"ad": "7"}`:                    Float("ad", 7),
		`{"ad": "0.3"}`:                  Float("ad", float64(float32(0.3))),
		`{"ad": ""}`:                     Float("ad", math.NaN()),
		`{"ad": "True"}`:                 Bool("ad", true),
		`{"price": "3"}`:                 Int("price", 3),
		`{"price": 0}`:                   Bool("price", false),
		`{"price": null}`:                Missing("price"),
		`{"tags": ["b", "a,c", 7]}`:      List("tags", "a,c", "7.0", "b", "null", "b"),
		`{"tags": null}`:                 List("tags"),
		`{"tags": "12"}`:                 Int("tags", 12),
		`{"ts": "2026-03-08 03:30"}`:     Time("ts", time.Date(2026, 3, 8, 7, 30, 0, 0, time.UTC)),
		`{"ts": "2026-03-02T10:00:00Z"}`: Int("ts", 1772445600000),
	} {
		got, want := must(scorer.Score(append(plain, field))), must(scorer.Score(append(plain, parse(text)...)))
		if got != want || got == must(scorer.Score(plain)) {
			t.Errorf("%s: got %v, expected %v", text, got, want)
		}
	}
}

func TestAnAbsentInputIsAnErrorEvenIfUnusedOrSentBefore(t *testing.T) {
	scorer, plain := must(Load(newVersion(1).write(t))), parse(plainJSON)
	for at, field := range plain {
		must(scorer.Score(plain))
		misspelt := slices.Clone(plain)
		misspelt[at].name += "s"
		_, err := scorer.Score(misspelt)
		if cause := new(InputError); !errors.As(err, &cause) || cause.Input != field.name || !errors.Is(err, ErrAbsent) {
			t.Errorf("without %s: got %v", field.name, err)
		}
	}
}

func TestAnUnfitValueIsAnErrorThatNamesItsInput(t *testing.T) {
	scorer, long := must(Load(newVersion(1).write(t))), strings.Repeat("x", maxTextBytes+1)
	for _, field := range []Field{
		Text("ad", long), List("ad", "a"), Time("ad", time.Now()), Float("ad", 1e16), Float("ad", math.Inf(1)),
		List("tags", long), List("tags", make([]string, 2001)...), Text("tags", strings.Repeat(",", 2000)),
		Text("price", "0x1p4"), List("price"), Time("ts", time.Time{}), Int("ts", 20260302),
	} {
		_, err := scorer.Score(append(parse(plainJSON), field))
		wantError(t, err, `input "`+field.name+`": `)
	}
}

func TestRankEqualsScoreWithTheCandidatesFieldsLast(t *testing.T) {
	scorer, context := must(Load(newVersion(1).write(t))), parse(plainJSON)
	ads := []Request{{Text("ad", "b"), List("tags", "p", "q")}, {List("tags"), Int("ad", 4)}}
	prepared, want := must(scorer.Prepare(ads)), []float64{0.5}
	for _, ad := range ads {
		want = append(want, must(scorer.Score(slices.Concat(context, ad))))
	}
	if got := must(scorer.Rank([]float64{0.5}, context, prepared)); !slices.EqualFunc(got, want, near) {
		t.Errorf("got %v, expected %v", got, want)
	}
	if got := must(scorer.Rank(nil, context, must(scorer.Prepare(nil)))); len(got) > 0 {
		t.Errorf("got %v for no candidates", got)
	}
	_, err := scorer.Rank(nil, nil, prepared)
	wantError(t, err, `input "device.os" is absent`)
	_, err = scorer.Prepare(append(ads, Request{Text("ad", "c")}))
	wantError(t, err, `candidate 2: input "tags" is absent`)
}

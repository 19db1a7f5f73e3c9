package adcore

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

// A Request gives a value for each of a model's inputs, by name and in any order.
// Other names are ignored. Where a name comes twice, the later field counts.
type Request []Field

// A Field is a name with a value. Make one with [Text], [Int], [Float], [Bool], [List], [Time] or [Missing].
type Field struct {
	name string
	value
}

// A value is a tagged union. An interface would allocate for most of what it held.
type value struct {
	kind   valueKind
	text   string
	bits   uint64   // An int64, a float64, a bool or Unix seconds.
	items  []string // For stringsValue.
	nested any      // For nestedValue: a decoded JSON array or object, which nobody else holds.
}

type valueKind uint8

const (
	textValue valueKind = iota
	boolValue
	intValue
	floatValue
	timeValue
	stringsValue
	nestedValue
)

// Text gives any kind of input as the logs spell it. Empty text is a missing value.
func Text(name, text string) Field {
	return Field{name, value{text: text}}
}

// Missing says that an input has no value. Leaving the input out is an error instead.
func Missing(name string) Field {
	return Field{name: name}
}

// Int gives an id, a number, or a time since the epoch.
func Int(name string, number int64) Field {
	return Field{name, value{kind: intValue, bits: uint64(number)}}
}

// Float gives a number. NaN is a missing value.
func Float(name string, number float64) Field {
	return Field{name, value{kind: floatValue, bits: math.Float64bits(number)}}
}

// Bool gives the level "true" or "false", or the number 1 or 0.
func Bool(name string, flag bool) Field {
	if flag {
		return Field{name, value{kind: boolValue, text: "true", bits: 1}}
	}
	return Field{name, value{kind: boolValue, text: "false"}}
}

// List gives the items of a list input.
func List(name string, items ...string) Field {
	return Field{name, value{kind: stringsValue, items: items}}
}

// Time gives a time input, whatever the logs' time format.
func Time(name string, moment time.Time) Field {
	return Field{name, value{kind: timeValue, bits: uint64(moment.Unix())}}
}

// An InputError says that a request lacks an input, or has a value that the input can't take.
type InputError struct {
	Input string
	Err   error
}

// ErrAbsent is the cause of an [InputError] for an input that was left out.
var ErrAbsent = errors.New("is absent; send a missing value if it has none")

func (e *InputError) Error() string {
	if e.Err == ErrAbsent {
		return fmt.Sprintf("input %q %v", e.Input, e.Err)
	}
	return fmt.Sprintf("input %q: %v", e.Input, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }

// excerpt quotes the start of a text. Passing the text itself to fmt would move every caller's values to the heap.
func excerpt(text string) string {
	return strconv.Quote(text[:min(len(text), 40)])
}

package adcore

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

var errNotSingle = errors.New("expected a single value, not a list, an object or a time")

// textOf returns a single value's text. A number's lies in the buffer, and is good until the buffer's next use.
func (in *input) textOf(v *value, buffer *[32]byte) (string, error) {
	if v.kind == textValue || v.kind == boolValue {
		return v.text, nil
	}
	digits, err := in.appendDigits(buffer[:0], v)
	return unsafe.String(unsafe.SliceData(digits), len(digits)), err // A copy would allocate.
}

func (in *input) appendDigits(buffer []byte, v *value) ([]byte, error) {
	number := math.Float64frombits(v.bits)
	switch {
	case v.kind == intValue:
		return strconv.AppendInt(buffer, int64(v.bits), 10), nil
	case v.kind != floatValue:
		return nil, errNotSingle
	case math.IsNaN(number):
		return buffer, nil
	case math.Abs(number) > 1<<53:
		return nil, fmt.Errorf("the float %v is beyond ±2^53 and has lost digits; send ids as text", number)
	case number == math.Trunc(number):
		return strconv.AppendInt(buffer, int64(number), 10), nil
	}
	if in.narrowsFloats && float64(float32(number)) == number {
		number, _ = strconv.ParseFloat(string(strconv.AppendFloat(buffer, number, 'e', -1, 32)), 64)
	}
	if math.Abs(number) < 0.0001 {
		return strconv.AppendFloat(buffer, number, 'e', -1, 64), nil
	}
	return strconv.AppendFloat(buffer, number, 'f', -1, 64), nil
}

// endings is a filter of texts by their last two bytes and their length. It has every text that differs from its
// level, such as "7.0" or a missing text, and few others. The rest are hashed as they are.
type endings [1024]uint16

func specialEndings(missing []string) (set endings) {
	set[ending(".0")], set[ending("00")] = math.MaxUint16, math.MaxUint16
	for _, text := range append([]string{"-0", "True", "TRUE", "False", "FALSE"}, missing...) {
		for _, text := range []string{text, canonical(text)} {
			if text != "" {
				set[ending(text)] |= 1 << (len(text) % 16)
			}
		}
	}
	return set
}

func ending(text string) uint {
	return uint(text[max(len(text)-2, 0)]%32)*32 + uint(text[len(text)-1]%32)
}

// isPlain reports whether a text is surely its own level.
func (set *endings) isPlain(text string) bool {
	return text == "" || len(text) <= maxTextBytes && set[ending(text)]>>(len(text)%16)&1 == 0
}

// canonical takes the first two steps to canonical text: "7.0" is "7", and "True" is "true".
func canonical(text string) string {
	end := len(text)
	for end > 0 && text[end-1] == '0' {
		end--
	}
	if 0 < end && end < len(text) && text[end-1] == '.' && isInteger(text[:end-1]) {
		text = text[:end-1]
	}
	switch text {
	case "True", "TRUE":
		return "true"
	case "False", "FALSE":
		return "false"
	case "-0":
		return "0"
	}
	return text
}

// isInteger reports whether a text matches -?(0|[1-9][0-9]*).
func isInteger(text string) bool {
	text = strings.TrimPrefix(text, "-")
	return text == "0" || text != "" && text[0] != '0' && trimDigits(text) == ""
}

func trimDigits(text string) string {
	for text != "" && '0' <= text[0] && text[0] <= '9' {
		text = text[1:]
	}
	return text
}

// numberOf returns the value of a number input, or NaN if it has none.
func (m *model) numberOf(in *input, v *value) (float64, error) {
	var number float64
	switch trimmed := strings.TrimSpace(v.text); {
	case v.kind == floatValue:
		number = math.Float64frombits(v.bits)
	case v.kind == intValue, v.kind == boolValue:
		number = float64(int64(v.bits))
	case v.kind != textValue:
		return 0, errNotSingle
	case trimmed == "", slices.Contains(m.Missing, v.text):
		return math.NaN(), nil
	case strings.EqualFold(v.text, "true"):
		number = 1
	case strings.EqualFold(v.text, "false"):
		number = 0
	default:
		var ok bool
		if number, ok = parseDecimal(trimmed); !ok {
			return 0, fmt.Errorf("%s is not a number", excerpt(v.text))
		}
	}
	if slices.Contains(in.missingNumbers, number) {
		return math.NaN(), nil
	}
	return number, nil
}

func parseDecimal(text string) (float64, bool) {
	if strings.EqualFold(text, "-nan") || strings.EqualFold(text, "+nan") {
		return math.NaN(), true
	}
	number, err := strconv.ParseFloat(text, 64)
	// ParseFloat also takes Go's own notation, such as 0x1p4.
	return number, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.ContainsAny(text, "xX_")
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxTextBytes = 65536

var (
	wholeWithPoint = regexp.MustCompile(`^(-?(?:0|[1-9][0-9]*))\.0+$`)
	// ParseFloat alone would also take hexadecimal, "inf" and "nan".
	decimalNumber = regexp.MustCompile(`^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$`)
	respellings   = map[string]string{"True": "true", "TRUE": "true", "False": "false", "FALSE": "false", "-0": "0"}
)

func textOf(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", nil
	case string:
		return value, nil
	case bool:
		return strconv.FormatBool(value), nil
	case json.Number:
		return textOfNumber(value)
	}
	return "", errors.New("expected a single value, not an array or an object")
}

func textOfNumber(literal json.Number) (string, error) {
	number, _ := literal.Float64() // An overflow gives infinity, which is refused below.
	switch {
	case number == 0:
		return "0", nil // Minus zero isn't below zero.
	case !strings.ContainsAny(literal.String(), ".eE"):
		return literal.String(), nil
	case math.Abs(number) > 1<<53:
		return "", fmt.Errorf("the float %s is beyond ±2^53", literal)
	case math.Abs(number) < 0.0001:
		return strconv.FormatFloat(number, 'e', -1, 64), nil
	}
	return strconv.FormatFloat(number, 'f', -1, 64), nil
}

func (m *model) canonicalText(value any) (string, error) {
	text, err := textOf(value)
	if len(text) > maxTextBytes {
		return "", fmt.Errorf("text of more than %d bytes", maxTextBytes)
	}
	if err != nil || m.isMissing(text) {
		return "", err
	}
	return respell(text), nil
}

// respell is the first two steps to canonical text.
func respell(text string) string {
	text = wholeWithPoint.ReplaceAllString(text, "$1")
	if respelled, found := respellings[text]; found {
		return respelled
	}
	return text
}

func (m *model) isMissing(text string) bool {
	text = respell(text)
	return text == "" || slices.ContainsFunc(m.Missing, func(entry string) bool { return respell(entry) == text })
}

func (m *model) numberOf(value any) (number float64, present bool, err error) {
	var text string
	if literal, isNumber := value.(json.Number); isNumber {
		text = literal.String() // The limit of 2^53 is for text, not for numbers.
	} else if text, err = m.canonicalText(value); err != nil {
		return 0, false, err
	}
	text = strings.TrimSpace(text)
	switch {
	case m.isMissing(text), strings.EqualFold(text, "nan"):
		return 0, false, nil
	case strings.EqualFold(text, "true"):
		text = "1"
	case strings.EqualFold(text, "false"):
		text = "0"
	}
	number, ok := parseDecimal(text)
	if !ok {
		return 0, false, fmt.Errorf("%.40q is not a finite decimal number", text)
	}
	for _, entry := range m.Missing {
		if spelled, ok := parseDecimal(entry); ok && spelled == number {
			return 0, false, nil
		}
	}
	return number, true, nil
}

func parseDecimal(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && decimalNumber.MatchString(text)
}

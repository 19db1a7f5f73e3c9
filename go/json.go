package adcore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// UnmarshalJSON reads a request from a JSON object. An input such as "device.os" may come nested.
func (r *Request) UnmarshalJSON(content []byte) error {
	var object map[string]any
	if err := decodeJSON(content, &object); err != nil {
		return err
	}
	*r = make(Request, 0, len(object))
	for name, decoded := range object {
		*r = append(*r, Field{name, valueOf(decoded)})
	}
	return nil
}

func decodeJSON(content []byte, target any) error {
	// The decoder alone would repair bad UTF-8 and overlook trailing text.
	if !utf8.Valid(content) || !json.Valid(content) {
		return errors.New("malformed JSON or UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber() // A float64 would drop digits of a long integer.
	return decoder.Decode(target)
}

func valueOf(decoded any) value {
	switch decoded := decoded.(type) {
	case nil:
		return value{}
	case string:
		return value{text: decoded}
	case bool:
		return Bool("", decoded).value
	case json.Number:
		if !strings.ContainsAny(string(decoded), ".eE") {
			return value{text: string(decoded)} // An integer of any size means the same as its digits.
		}
		number, _ := decoded.Float64() // An overflow gives infinity.
		return Float("", number).value
	}
	return value{kind: nestedValue, nested: decoded}
}

// presence says how far a request goes towards giving an input.
type presence uint8

const (
	absent  presence = iota
	lacking          // The outermost object is there, without the field. That is a missing value.
	given
)

// findNested looks for a name such as "device.os" inside the field with the longest name that is a part of it.
func (r Request) findNested(name string) (value, presence, error) {
	for dot := strings.LastIndexByte(name, '.'); dot >= 0; dot = strings.LastIndexByte(name[:dot], '.') {
		for i := len(r) - 1; i >= 0; i-- {
			switch holder := &r[i]; {
			case holder.name != name[:dot]:
			case holder.kind == nestedValue:
				return inside(holder.nested, name[dot+1:])
			case holder.kind == textValue && holder.text == "", holder.kind == stringsValue && len(holder.items) == 0:
				return value{}, lacking, nil
			default:
				return value{}, absent, notAnObject(name[dot+1:])
			}
		}
	}
	return value{}, absent, nil
}

func inside(holder any, name string) (value, presence, error) {
	switch holder := holder.(type) {
	case map[string]any:
		if found, ok := holder[name]; ok {
			return valueOf(found), given, nil
		}
		for dot := strings.LastIndexByte(name, '.'); dot >= 0; dot = strings.LastIndexByte(name[:dot], '.') {
			if found, ok := holder[name[:dot]]; ok {
				return inside(found, name[dot+1:])
			}
		}
	case []any:
		first, rest, deeper := strings.Cut(name, ".")
		index, err := strconv.ParseUint(first, 10, 31)
		switch {
		case err != nil && len(holder) > 0:
			return value{}, absent, notAnObject(name)
		case int(index) >= len(holder):
		case deeper:
			return inside(holder[index], rest)
		default:
			return valueOf(holder[index]), given, nil
		}
	default:
		if holder != nil && holder != "" {
			return value{}, absent, notAnObject(name)
		}
	}
	return value{}, lacking, nil
}

func notAnObject(name string) error {
	return fmt.Errorf("expected an object with the field %q", name)
}

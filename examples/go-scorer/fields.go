package main

import (
	"fmt"
	"strconv"
	"strings"
)

// field finds a name such as "device.os" in an object: under that very key, or else nested.
func field(object map[string]any, name string) (value any, present bool, err error) {
	if value, present = object[name]; present {
		return value, true, nil
	}
	for dot := strings.LastIndex(name, "."); dot >= 0; dot = strings.LastIndex(name[:dot], ".") {
		if holder, found := object[name[:dot]]; found {
			value, err = inside(holder, name[dot+1:])
			return value, true, err
		}
	}
	return nil, false, nil
}

// inside gives nil for what an object or an array lacks.
func inside(holder any, name string) (any, error) {
	switch holder := holder.(type) {
	case map[string]any:
		value, _, err := field(holder, name)
		return value, err
	case []any:
		first, rest, deeper := strings.Cut(name, ".")
		index, err := strconv.ParseUint(first, 10, 31)
		switch {
		case len(holder) == 0, err == nil && int(index) >= len(holder):
			return nil, nil
		case err == nil && deeper:
			return inside(holder[index], rest)
		case err == nil:
			return holder[index], nil
		}
	default:
		if holder == nil || holder == "" {
			return nil, nil
		}
	}
	return nil, fmt.Errorf("expected an object with the field %q", name)
}

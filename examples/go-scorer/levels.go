package main

import (
	"fmt"
	"sort"
	"strconv"
	"strings"
)

const maxListItems = 2000

func (m *model) levels(in input, f factor, value any) ([]string, error) {
	var level string
	var err error
	switch in.Kind {
	case "list":
		return m.listLevels(value, in.Separator)
	case "category":
		level, err = m.canonicalText(value)
	case "number":
		level, err = m.numberLevel(value, f.Edges)
	case "time":
		level, err = m.timeLevel(value, f.Part)
	default:
		err = fmt.Errorf("unknown kind %q", in.Kind)
	}
	return []string{level}, err
}

func (m *model) listLevels(value any, separator string) ([]string, error) {
	items, isArray := value.([]any)
	if !isArray {
		text, err := textOf(value)
		if err != nil {
			return nil, err
		}
		for _, piece := range strings.Split(text, separator) {
			items = append(items, piece)
		}
	}
	if len(items) > maxListItems {
		return nil, fmt.Errorf("more than %d items", maxListItems)
	}
	var levels []string
	for _, item := range items {
		level, err := m.canonicalText(item)
		if err != nil {
			return nil, err
		}
		if level != "" {
			levels = append(levels, level)
		}
	}
	if len(levels) == 0 {
		return []string{""}, nil
	}
	return levels, nil
}

func (m *model) numberLevel(value any, edges []float64) (string, error) {
	number, present, err := m.numberOf(value)
	if !present {
		return "", err
	}
	return strconv.Itoa(sort.Search(len(edges), func(i int) bool { return edges[i] > number })), nil
}

func (m *model) timeLevel(value any, part string) (string, error) {
	moment, present, err := m.timeOf(value)
	switch {
	case !present:
		return "", err
	case part == "hour_of_day":
		return strconv.Itoa(moment.Hour()), nil
	case part == "day_of_week":
		return strconv.Itoa((int(moment.Weekday()) + 6) % 7), nil // Go counts from Sunday.
	}
	return "", fmt.Errorf("unknown part %q", part)
}

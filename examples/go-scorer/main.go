// Command adcore-scorer is a reference scorer, written from docs/format.md alone.
//
//	go run . VERSION_FOLDER < requests.jsonl
//
// It checks the version's test vectors, then prints one probability for each line of input.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: adcore-scorer VERSION_FOLDER < requests.jsonl")
	}
	m, err := load(args[0])
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, math.MaxInt) // One valid value can exceed the default limit.
	for number := 1; lines.Scan(); number++ {
		if err := m.scoreLine(lines.Bytes(), os.Stdout); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return lines.Err()
}

func (m *model) scoreLine(line []byte, out io.Writer) error {
	var request map[string]any
	if err := decodeJSON(line, &request); err != nil {
		return fmt.Errorf("not a JSON object: %w", err)
	}
	slots, err := m.slots(request)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, m.probability(slots))
	return err
}

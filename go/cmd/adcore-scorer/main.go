// Command adcore-scorer scores JSON requests with a published version.
//
//	adcore-scorer VERSION_FOLDER < requests.jsonl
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

	"adcore"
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
	scorer, err := adcore.Load(args[0])
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, math.MaxInt) // One valid value can exceed the default limit.
	for number := 1; lines.Scan(); number++ {
		if err := scoreLine(scorer, lines.Bytes(), os.Stdout); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return lines.Err()
}

func scoreLine(scorer *adcore.Scorer, line []byte, out io.Writer) error {
	var request adcore.Request
	if err := request.UnmarshalJSON(line); err != nil {
		return fmt.Errorf("not a JSON object: %w", err)
	}
	probability, err := scorer.Score(request)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, probability)
	return err
}

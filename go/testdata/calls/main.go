// Command calls lets tests/serving/test_go.py call Score and Rank. It reads one JSON call a line, and answers each.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"adcore"
)

type call struct {
	Request    adcore.Request
	Candidates []adcore.Request
}

func (c call) answer(scorer *adcore.Scorer) (any, error) {
	if c.Candidates == nil {
		return scorer.Score(c.Request)
	}
	prepared, err := scorer.Prepare(c.Candidates)
	if err != nil {
		return nil, err
	}
	return scorer.Rank(nil, c.Request, prepared)
}

func main() {
	scorer, err := adcore.Load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var c call
		if err := in.Decode(&c); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		answer, err := c.answer(scorer)
		if err != nil {
			answer = err.Error()
		}
		if err := out.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

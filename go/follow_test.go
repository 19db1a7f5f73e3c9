package adcore

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// follow follows a new mirror, whose live version is in `folder`.
func follow(t *testing.T, folder string, options Options) (*Follower, string) {
	mirror := t.TempDir()
	makeCurrent(t, mirror, folder)
	if options.Logger == nil {
		options.Logger = slog.New(slog.NewTextHandler(io.Discard, nil))
	}
	live := must(Follow(mirror, options))
	t.Cleanup(live.Close)
	return live, mirror
}

func withNewInput(number int) *version {
	v := newVersion(number)
	v.manifest["inputs"] = append(v.manifest["inputs"].([]any), object{"name": "city", "kind": "category"})
	v.vectors[0]["request"] = json.RawMessage(`{"city": null, ` + plainJSON[1:])
	return v
}

func TestTheLastGoodModelStaysThroughEachProblemWhichIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	good, corrupt, wrong, future := newVersion(1).write(t), newVersion(2).write(t), newVersion(3), newVersion(4)
	check(t, os.Truncate(filepath.Join(corrupt, "weights.safetensors"), 100))
	wrong.manifest["intercept"], future.manifest["format_version"] = 0, 3
	live, mirror := follow(t, good, Options{Interval: time.Hour, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	before := must(live.Score(parse(plainJSON)))
	for problem, folder := range map[string]string{
		"SHA-256":             corrupt,
		"got the probability": wrong.write(t),
		"upgrade":             future.write(t),
		"needs the new input": withNewInput(5).write(t),
		"no such file":        filepath.Join(mirror, "gone"),
	} {
		makeCurrent(t, mirror, folder)
		wantError(t, live.Refresh(), problem)
		live.Refresh()
		wantError(t, live.Problem(), problem)
		if live.Version() != "v1" || must(live.Score(parse(plainJSON))) != before || strings.Count(log.String(), problem) != 1 {
			t.Errorf("%s: scoring with %s, after logging %s", problem, live.Version(), &log)
		}
		makeCurrent(t, mirror, good)
		live.Refresh()
		check(t, live.Problem())
	}
}

func TestAMirrorThatVanishesIsFollowedAgainOnceItIsBack(t *testing.T) {
	live, mirror := follow(t, newVersion(1).write(t), Options{Interval: time.Hour})
	check(t, os.RemoveAll(mirror))
	wantError(t, live.Refresh(), "no such file")
	must(live.Score(parse(plainJSON)))
	check(t, os.Mkdir(mirror, 0o755))
	next := newVersion(2)
	next.manifest["trained_until"] = time.Now().Add(-3 * time.Hour)
	makeCurrent(t, mirror, next.write(t))
	if check(t, live.Refresh()); live.Version() != "v2" || live.Age().Round(time.Hour) != 3*time.Hour {
		t.Errorf("got %s, of age %v", live.Version(), live.Age())
	}
}

func TestNewInputsAreTakenOnlyIfTheBidderNamesThem(t *testing.T) {
	first := newVersion(1).write(t)
	inputs := append(must(Load(first)).Inputs(), "city")
	live, mirror := follow(t, first, Options{Interval: time.Hour, Inputs: inputs})
	makeCurrent(t, mirror, withNewInput(2).write(t))
	if check(t, live.Refresh()); !slices.Equal(live.Inputs(), inputs) {
		t.Errorf("got the inputs %v", live.Inputs())
	}
	_, err := Follow(mirror, Options{Inputs: inputs[1:]})
	wantError(t, err, `needs the new inputs ["ad"]`)
}

func TestCandidatesAreCopiedSoThatASwapSeesThemAsTheyWerePrepared(t *testing.T) {
	live, mirror := follow(t, newVersion(1).write(t), Options{Interval: time.Hour})
	context, tags := parse(plainJSON), []string{"p"}
	ad := Request{Text("ad", "b"), List("tags", tags...)}
	prepared := must(live.Prepare([]Request{ad}))
	ad[0], tags[0] = Text("ad", "other"), "other"
	makeCurrent(t, mirror, newVersion(2).write(t))
	check(t, live.Refresh())
	want := must(live.Score(append(context, Text("ad", "b"), List("tags", "p"))))
	if got := must(live.Rank(nil, context, prepared)); !near(got[0], want) {
		t.Errorf("got %v, expected %v", got, want)
	}
}

func TestEveryCallSeesOneWholeVersionWhileTheySwapAndRollBack(t *testing.T) {
	folders, context := []string{newVersion(1).write(t), newVersion(2).write(t)}, parse(plainJSON)
	ads := []Request{{Text("ad", "b"), List("tags", "p", "q")}, {Text("ad", "c"), List("tags")}}
	var scores []float64
	var rankings [][]float64
	for _, folder := range folders {
		scorer := must(Load(folder))
		scores = append(scores, must(scorer.Score(context)))
		rankings = append(rankings, must(scorer.Rank(nil, context, must(scorer.Prepare(ads)))))
	}
	live, mirror := follow(t, folders[0], Options{Interval: time.Millisecond})
	prepared := must(live.Prepare(ads))

	var callers sync.WaitGroup
	var done atomic.Bool
	var lastScored, lastRanked atomic.Int64
	defer callers.Wait()
	defer done.Store(true)
	for range 4 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			for ; !done.Load(); runtime.Gosched() {
				ranking := must(live.Rank(nil, context, prepared))
				ranked := slices.IndexFunc(rankings, func(each []float64) bool { return slices.Equal(each, ranking) })
				scored := slices.Index(scores, must(live.Score(context)))
				if scored < 0 || ranked < 0 || live.Problem() != nil || live.Age() <= 0 {
					t.Errorf("scored as version %d and ranked as %d, with the problem %v", scored, ranked, live.Problem())
					return
				}
				lastScored.Store(int64(scored))
				lastRanked.Store(int64(ranked))
			}
		}()
	}
	deadline := time.Now().Add(time.Minute)
	for swap := int64(1); swap <= 50 && !t.Failed(); swap++ {
		makeCurrent(t, mirror, folders[swap%2])
		if swap%5 == 0 {
			check(t, live.Refresh()) // Beside the background's own.
		}
		for (lastScored.Load() != swap%2 || lastRanked.Load() != swap%2) && !t.Failed() {
			if runtime.Gosched(); time.Now().After(deadline) {
				t.Fatalf("swap %d never reached the callers", swap)
			}
		}
	}
}

func TestCallsGoOnDuringARefreshAndAfterClose(t *testing.T) {
	live, mirror := follow(t, newVersion(1).write(t), Options{Interval: time.Millisecond})
	live.refreshing.Lock() // A call that waited for a load would now hang.
	must(live.Score(parse(plainJSON)))
	must(live.Rank(nil, parse(plainJSON), must(live.Prepare([]Request{{Text("ad", "b")}}))))
	check(t, live.Problem())
	live.refreshing.Unlock()

	live.Close()
	makeCurrent(t, mirror, newVersion(2).write(t))
	time.Sleep(30 * time.Millisecond)
	if must(live.Score(parse(plainJSON))); live.Version() != "v1" {
		t.Error("it swapped after Close")
	}
}

package adcore

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Options are the settings of [Follow]. The zero value has the defaults.
type Options struct {
	// Interval is the time between looks at the folder: 10 seconds by default.
	Interval time.Duration
	// Inputs are the names that the bidder sends: by default those of the first version.
	// A version that needs others is not taken.
	Inputs []string
	// Logger hears of each swap and each new problem: by default slog.Default().
	Logger *slog.Logger
}

// A Follower is a [Scorer] that keeps to the live version. It loads and verifies each new one in the background, and
// swaps it in without pausing calls. Whatever goes wrong, the last good model stays.
type Follower struct {
	Scorer
	link       string
	sent       []string
	logger     *slog.Logger
	refreshing sync.Mutex // Keeps a slow load from replacing a later one. Scoring never takes it.
	problem    atomic.Pointer[error]
	stop       func()
}

// Follow loads the live version in a folder that `adcore fetch --follow` fills, and keeps to it until Close.
func Follow(folder string, options Options) (*Follower, error) {
	if options.Interval < 0 {
		return nil, fmt.Errorf("the interval %v is negative", options.Interval)
	}
	link, err := filepath.Abs(versionPath(folder))
	if err != nil {
		return nil, err
	}
	f := &Follower{link: link, sent: slices.Clone(options.Inputs), logger: cmp.Or(options.Logger, slog.Default())}
	if err := f.swap(); err != nil {
		return nil, err
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	f.stop = sync.OnceFunc(func() { close(stopping); <-stopped })
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(cmp.Or(options.Interval, 10*time.Second)):
				f.Refresh()
			}
		}
	}()
	return f, nil
}

// Refresh looks at the folder at once, and swaps if the live version has changed. It returns the new [Follower.Problem].
func (f *Follower) Refresh() error {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	err := f.swap()
	if before := f.Problem(); err != nil && (before == nil || before.Error() != err.Error()) {
		f.logger.Warn("adcore: keeping the last good model", "version", f.Version(), "problem", err)
	}
	f.problem.Store(&err)
	return err
}

// Problem returns why the last refresh failed, or nil if it succeeded.
func (f *Follower) Problem() error {
	if problem := f.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// Close stops following, and waits for a load that is under way. The scorer still works.
func (f *Follower) Close() { f.stop() }

func (f *Follower) swap() error {
	manifest, err := readManifest(f.link)
	if err != nil {
		return err
	}
	if current := f.model.Load(); current != nil && current.digest == manifest.digest {
		return nil
	}
	if f.sent == nil {
		f.sent = manifest.inputNames()
	}
	unsent := slices.DeleteFunc(manifest.inputNames(), func(name string) bool { return slices.Contains(f.sent, name) })
	if len(unsent) > 0 {
		return fmt.Errorf("%s needs the new inputs %q; send them, and name them in Options.Inputs", manifest.Version, unsent)
	}
	m, err := manifest.load()
	if err != nil {
		return err
	}
	f.model.Store(m)
	f.logger.Info("adcore: now scoring", "version", m.Version)
	return nil
}

package release

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestMemoComputesOnceEvenAFailure(t *testing.T) {
	var (
		results memo[int]
		calls   int
		group   sync.WaitGroup
	)
	failure := errors.New("failure")
	for range 20 {
		group.Go(func() {
			if _, err := results.get(t.Context(), build{},
				func() (int, error) { calls++; return 0, failure }); !errors.Is(err, failure) {
				t.Errorf("the error is %v", err)
			}
		})
	}
	group.Wait()
	if calls != 1 {
		t.Errorf("computed %d times", calls)
	}
}

func TestMemoForgetsACallerThatGaveUp(t *testing.T) {
	var results memo[int]
	ctx, cancel := context.WithCancel(t.Context())
	_, err := results.get(ctx, build{}, func() (int, error) {
		cancel()
		// Nor does one that has given up wait for its turn.
		return results.get(ctx, build{}, func() (int, error) { return 1, nil })
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
	if got, err := results.get(t.Context(), build{}, func() (int, error) { return 2, nil }); got != 2 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

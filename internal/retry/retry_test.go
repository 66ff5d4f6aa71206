package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLimitAndResets(t *testing.T) {
	b := Backoff{First: 2, Max: 10}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	got = append(got, b.Next())
	if !slices.Equal(got, []time.Duration{2, 4, 8, 10, 10, 2}) {
		t.Errorf("the pauses are %v", got)
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	if err := Sleep(ctx, time.Millisecond); err != nil {
		t.Error(err)
	}
	cancel()
	if err := Sleep(ctx, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("Sleep = %v", err)
	}
}

package connector

import "testing"

type countedPool struct{ closes int }

func (c *countedPool) Close() error {
	c.closes++
	return nil
}

func TestTheLastUserClosesASharedValue(t *testing.T) {
	share := func(pools *Pools, key string) (*countedPool, func() error) {
		value, release, err := Share(pools, key, func() (*countedPool, error) { return new(countedPool), nil })
		if err != nil {
			t.Fatal(err)
		}
		return value, release
	}
	var pools Pools
	first, releaseFirst := share(&pools, "a")
	second, releaseSecond := share(&pools, "a")
	otherKey, _ := share(&pools, "b")
	otherEngine, _ := share(nil, "a")
	if first != second || first == otherKey || first == otherEngine {
		t.Fatal("only equal keys in one Pools may share a value")
	}
	_, _ = releaseFirst(), releaseFirst()
	if first.closes != 0 {
		t.Error("it was closed while in use")
	}
	_ = releaseSecond()
	if next, _ := share(&pools, "a"); first.closes != 1 || next == first {
		t.Errorf("it was closed %d times, or handed out afterwards", first.closes)
	}
}

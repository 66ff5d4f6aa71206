package codec

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestPlainTimestampsReadAsAnyOther(t *testing.T) {
	const characters = "0123456789 -:.,TZz/+\x00\xff"
	layouts := []string{time.DateTime, time.DateTime + ".000", "2006-01-02T15:04:05Z", "2006-01-02T15:04:05.000Z"}
	random, first := rand.New(rand.NewPCG(1, 2)), time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	for round := range 100_000 {
		text := []byte(time.UnixMilli(first + random.Int64N(10_000*365*secondsPerDay*1000)).UTC().Format(layouts[round%len(layouts)]))
		if _, ok := PlainTimestamp(string(text)); !ok {
			t.Fatalf("%s is not taken as plain", text)
		}
		for range random.IntN(3) {
			text[random.IntN(len(text))] = characters[random.IntN(len(characters))]
		}
		precision := random.IntN(10)
		got, gotErr := ParseTimestamp(string(text), precision)
		if want, wantErr := scanTimestamp(string(text), precision); !got.Same(want) || (gotErr == nil) != (wantErr == nil) {
			t.Fatalf("%q is read as %v, %v and not %v, %v", text, got.Time(), gotErr, want.Time(), wantErr)
		}
	}
}

package row

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

// caseless ignores case and soft hyphens, holds only the basic plane, and weighs "и" with a breve as "й".
func caseless(t testing.TB, padSpace bool) *Collation {
	c, err := NewCollation("caseless", padSpace, []CollationLevel{{
		Weight: func(dst []byte, r rune) ([]byte, bool) {
			if r == '\u00ad' {
				return dst, true
			}
			upper := unicode.ToUpper(r)
			return append(dst, byte(upper>>8), byte(upper)), r <= 0xFFFF
		},
		Contractions: map[string]string{"и\u0306": "\x04\x19"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCollationKeysSurviveJSON(t *testing.T) {
	for _, padSpace := range []bool{true, false} {
		made, read := caseless(t, padSpace), &Collation{}
		stored, err := json.Marshal(made)
		if err == nil {
			err = json.Unmarshal(stored, read)
		}
		if err != nil || *read != *made {
			t.Fatalf("read back %v, %v; want the same name and the same table in memory", read.Name, err)
		}
		for pair, want := range map[[2]string]bool{
			{"Oslo", "OSLO"}: true, {"Malmö", "MALMÖ"}: true, {"Malmö", "Malmo"}: false, {"a\u00adb", "AB"}: true,
			{"a", "a  "}: padSpace, {"", " "}: padSpace, {"a", " a"}: false, {"и\u0306x", "йX"}: true, {"и", "й"}: false,
			{"😀", "😁"}: false, {"a😀", "A😀"}: false, {"\u4eff", "\u4f00"}: false,
		} {
			a, b := read.AppendKey([]byte("\x00 "), pair[0]), read.AppendKey([]byte("\x00 "), pair[1])
			if bytes.Equal(a, b) != want || !bytes.HasPrefix(a, []byte("\x00 ")) {
				t.Errorf("padSpace %v: %q gives %x and %x, want equal = %v", padSpace, pair, a, b, want)
			}
		}
	}
}

func TestRefusedCollationIsNamed(t *testing.T) {
	var c Collation
	if err := json.Unmarshal([]byte(`{"name":"odd_ci","refusal":"it is odd"}`), &c); err != nil {
		t.Fatal(err)
	}
	if err := c.Check(); err == nil || !strings.Contains(err.Error(), "odd_ci") {
		t.Errorf("Check() = %v", err)
	}
}

func TestDamagedWeightsAreAnError(t *testing.T) {
	packed := caseless(t, true).table.packed
	for _, weights := range []string{"!", "AAAA", packed[:len(packed)/8*4]} {
		if err := json.Unmarshal([]byte(`{"name":"x","weights":"`+weights+`"}`), &Collation{}); err == nil {
			t.Errorf("%.20q was accepted", weights)
		}
	}
}

func BenchmarkCollationKey(b *testing.B) {
	c := caseless(b, true)
	for _, text := range []string{"customer-0012345", "Größenwahn 東京"} {
		b.Run(text, func(b *testing.B) {
			b.ReportAllocs()
			var key []byte
			for b.Loop() {
				key = c.AppendKey(key[:0], text)
			}
		})
	}
}

func TestOrderBytesCompareAsTheTextsDo(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 3; i++ {
		for _, character := range []string{"\t", " ", "a", "B"} {
			texts = append(texts, texts[i]+character)
		}
	}
	texts = append(texts, "A", "a\u00ad", "😀", "a😀", "a 😀")
	for _, c := range []*Collation{caseless(t, true), caseless(t, false), nil} {
		for _, a := range texts {
			for _, b := range texts {
				if got, want := bytes.Compare(c.AppendOrder(nil, a), c.AppendOrder(nil, b)), c.Compare(a, b); got != want {
					t.Fatalf("the bytes of %q and %q compare as %d, and the texts as %d", a, b, got, want)
				}
			}
		}
	}
}

package bytesize

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{"4096": 4096, " 256 mb ": 256 << 20, "1.5GiB": 3 << 29, "2k": 2048} {
		if got, ok := Parse(text); got != want || !ok {
			t.Errorf("%q = %d, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "mb", "-1", "1 parsec", "1.2.3", "9999999999 TB"} {
		if got, ok := Parse(text); ok {
			t.Errorf("%q = %d", text, got)
		}
	}
}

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

func TestFormat(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 B", 1023: "1023 B", 64 << 20: "64 MB", 3<<29 + 1: "1.5 GB", 1 << 50: "1024 TB"} {
		if got := Format(bytes); got != want {
			t.Errorf("%d = %q, want %q", bytes, got, want)
		}
	}
}

// Package bytesize reads a number of bytes that is written with a unit.
package bytesize

import (
	"math"
	"strconv"
	"strings"
)

var shifts = map[string]int{
	"": 0, "B": 0, "K": 10, "KB": 10, "KIB": 10, "M": 20, "MB": 20, "MIB": 20,
	"G": 30, "GB": 30, "GIB": 30, "T": 40, "TB": 40, "TIB": 40,
}

// Parse reads a size such as 256MB, 1.5 gb or 4096. A KB is 1,024 bytes, as in Flink.
func Parse(text string) (bytes int64, ok bool) {
	written := strings.ToUpper(strings.TrimSpace(text))
	unit := strings.TrimLeft(written, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(written, unit), 64)
	shift, known := shifts[strings.TrimSpace(unit)]
	size := math.Ldexp(number, shift)
	return int64(size), err == nil && known && size < math.MaxInt64
}

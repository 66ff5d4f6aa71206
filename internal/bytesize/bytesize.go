// Package bytesize reads and writes a number of bytes with a unit.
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

// Format writes a size for a message, such as 64 MB or 1.5 GB.
func Format(bytes int64) string {
	size, units := float64(bytes), []string{"B", "KB", "MB", "GB", "TB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strconv.FormatFloat(math.Round(size*10)/10, 'f', -1, 64) + " " + units[0]
}

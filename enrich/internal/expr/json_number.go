package expr

import (
	"strconv"
	"strings"
)

// appendJavaNumber rewrites a JSON number as Java's BigDecimal prints it, which is how Flink's JSON functions give numbers.
func appendJavaNumber(out []byte, number string) []byte {
	mantissa, written, _ := strings.Cut(strings.ToUpper(number), "E")
	exponent, err := strconv.ParseInt(written, 10, 32)
	if err != nil && written != "" {
		return append(out, number...)
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	figures, scale := strings.TrimLeft(whole+fraction, "0"), len(fraction)-int(exponent)
	if figures == "" {
		figures = "0"
	} else if negative {
		out = append(out, '-')
	}
	point := len(figures) - scale
	switch {
	case scale == 0:
		return append(out, figures...)
	case scale > 0 && point > 0:
		return append(out, figures[:point]+"."+figures[point:]...)
	case scale > 0 && point > -6:
		return append(out, "0."+strings.Repeat("0", -point)+figures...)
	}
	out = append(append(out, strings.TrimSuffix(figures[:1]+"."+figures[1:], ".")...), 'E')
	if point > 0 {
		out = append(out, '+')
	}
	return strconv.AppendInt(out, int64(point-1), 10)
}

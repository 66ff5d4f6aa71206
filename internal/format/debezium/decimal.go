package debezium

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

const (
	connectDecimal  = "org.apache.kafka.connect.data.Decimal"
	variableDecimal = "io.debezium.data.VariableScaleDecimal"
	bitString       = "io.debezium.data.Bits"

	// A decimal of more bytes, or with its point further away, is far beyond any column, and would be costly to spell.
	maxDecimalBytes, maxDecimalScale = 512, 1000
)

func (c *converter) plainNumber(value gjson.Result, t *row.Type, schema *connectSchema) (string, error) {
	switch {
	case value.IsObject() && value.Get("scale").Type == gjson.Number:
		return plainDecimal(value.Get("value").Str, value.Get("scale").Int())
	case value.Type != gjson.String:
		return "", nil
	case schema != nil && schema.name == connectDecimal:
		return plainDecimal(value.Str, schema.scale)
	case schema != nil && schema.name == bitString:
		return plainBits(value.Str)
	case schema != nil || c.decimals == "string" || c.decimals == "double":
		return "", nil
	case t.Kind == row.KindDecimal:
		return c.decimalByType(value.Str, t)
	}
	if _, err := strconv.ParseFloat(value.Str, 64); err != nil && isShortestBytes(value.Str) {
		return "", fmt.Errorf("%s is not a number; if it is a decimal in base64, declare the column DECIMAL with the scale that it has in the database%s",
			codec.Quote(value.Str), rereadAdvice)
	}
	return "", nil
}

// decimalByType reads a string with no schema, which is base64 or else a number that is written out.
func (c *converter) decimalByType(text string, t *row.Type) (string, error) {
	fits := func(number string) bool {
		_, err := codec.ParseDecimal(number, t.Precision, t.Scale)
		return err == nil
	}
	decoded, err := plainDecimal(text, int64(t.Scale))
	switch {
	case c.decimals == "precise":
		return decoded, err
	case err != nil:
		return "", nil // the row's decoder reads the number, or says that it is none
	case !fits(text):
		if _, err := strconv.ParseFloat(text, 64); err == nil && !fits(decoded) {
			return "", nil
		}
		return decoded, nil
	case !fits(decoded) || !isShortestBytes(text):
		return "", nil
	}
	return "", fmt.Errorf("%s is a number, but also the base64 of %s; set '%s' to the connector's decimal.handling.mode, 'precise' or 'string'%s",
		codec.Quote(text), decoded, c.prefix+decimalsOption, rereadAdvice)
}

// isShortestBytes reports whether text is an integer's base64 as Java writes it, with no byte that only repeats the sign.
func isShortestBytes(text string) bool {
	b, err := base64.StdEncoding.Strict().DecodeString(text)
	return err == nil && (len(b) == 1 || (len(b) > 1 && int8(b[0]) != int8(b[1])>>7))
}

// plainDecimal spells the base64 of an unscaled integer, which is big-endian and in two's complement.
func plainDecimal(encoded string, scale int64) (string, error) {
	b, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(b) == 0 || len(b) > maxDecimalBytes || scale < -maxDecimalScale || scale > maxDecimalScale {
		return "", fmt.Errorf("%s is not the base64 of a decimal with a scale of %d", codec.Quote(encoded), scale)
	}
	n := new(big.Int).SetBytes(b)
	if int8(b[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(scale, -scale)), nil)
	if scale <= 0 {
		return n.Mul(n, power).String(), nil
	}
	return new(big.Rat).SetFrac(n, power).FloatString(int(scale)), nil
}

// plainBits spells a BIT column, whose bytes are little-endian.
func plainBits(encoded string) (string, error) {
	b, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(b) > maxDecimalBytes {
		return "", fmt.Errorf("%s is not the base64 of a number's bits", codec.Quote(encoded))
	}
	slices.Reverse(b)
	return new(big.Int).SetBytes(b).String(), nil
}

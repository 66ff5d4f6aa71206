package expr

import (
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// pathFunctions may end a path, as in $.prices.sum().
var pathFunctions = map[string]func(gjson.Result) gjson.Result{
	"length": jsonLength,
	"size":   jsonLength,
	"first":  func(of gjson.Result) gjson.Result { return elementAt(of, 0) },
	"last":   func(of gjson.Result) gjson.Result { return elementAt(of, -1) },
	"keys":   jsonKeys,
	"min":    ofNumbers(slices.Min[[]float64]),
	"max":    ofNumbers(slices.Max[[]float64]),
	"sum":    ofNumbers(total),
	"avg":    ofNumbers(func(numbers []float64) float64 { return total(numbers) / float64(len(numbers)) }),
	"stddev": ofNumbers(deviation),
}

func total(numbers []float64) (sum float64) {
	for _, n := range numbers {
		sum += n
	}
	return sum
}

func deviation(numbers []float64) float64 {
	sum, squares, count := total(numbers), 0.0, float64(len(numbers))
	for _, n := range numbers {
		squares += float64(n * n)
	}
	return math.Sqrt(squares/count - sum*sum/count/count)
}

func ofNumbers(reduce func([]float64) float64) func(gjson.Result) gjson.Result {
	return func(array gjson.Result) gjson.Result {
		var numbers []float64
		for _, element := range array.Array() {
			if element.Type == gjson.Number {
				numbers = append(numbers, element.Num)
			}
		}
		if !array.IsArray() || numbers == nil {
			return gjson.Result{}
		}
		return gjson.ParseBytes(codec.AppendJSON(nil, &row.DoubleType, row.Float(reduce(numbers)), codec.Style{}))
	}
}

func jsonKeys(object gjson.Result) gjson.Result {
	if !object.IsObject() {
		return gjson.Result{}
	}
	out := []byte{'['}
	object.ForEach(func(key, _ gjson.Result) bool { out = append(separate(out), key.Raw...); return true })
	return gjson.ParseBytes(append(out, ']'))
}

package expr

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxPathMatches bounds the values that one step of a JSON path may select. Past it the row fails.
const maxPathMatches = 1 << 20

// jsonPath is a compiled path, in the dialect that Flink takes from Jayway JsonPath.
type jsonPath struct {
	lax   bool
	steps []pathStep
}

// pathStep selects one value, or any number of them.
type pathStep struct {
	one  func(gjson.Result) gjson.Result
	many func(found []gjson.Result, from gjson.Result) []gjson.Result
}

var (
	pathMode = regexp.MustCompile(`(?is)^\s*(lax|strict)\s+(.+)$`)
	pathPart = regexp.MustCompile(`^(?:\.(?P<function>\w+)\(\)|(?P<all>\.\*|\.?\[\*\])|\.(?P<name>[^.\[\s()]+)` +
		`|\.?\[\s*(?:'(?P<name>[^']*)'|"(?P<name>[^"]*)"|(?P<indexes>-?\d+(?:\s*,\s*-?\d+)*)|(?P<slice>-?\d*:-?\d*)|\?\((?P<filter>.*?)\))\s*\])`)
	pathCondition = regexp.MustCompile(`^@([^\s=!<>]*)\s*(?:(==|!=|<=|>=|<|>)\s*('[^'"\\]*'|"[^"\\]*"|-?[\d.]+|true|false|null))?$`)
)

func compilePath(text string) (*jsonPath, error) {
	path, rest := &jsonPath{}, strings.TrimSpace(text)
	if match := pathMode.FindStringSubmatch(rest); match != nil {
		path.lax, rest = strings.EqualFold(match[1], "lax"), match[2]
	}
	rest, rooted := strings.CutPrefix(rest, "$")
	if !rooted {
		rest = "." + rest
	}
	for rest != "" {
		if strings.HasPrefix(rest, "..") {
			path.steps, rest = append(path.steps, pathStep{many: descendants}), rest[1:]
		}
		step, size := compileStep(rest)
		if size == 0 {
			return nil, problem.New(problem.Unsupported, "the JSON path %s is not supported from %s on", showText(text), showText(rest))
		}
		path.steps, rest = append(path.steps, step), rest[size:]
	}
	return path, nil
}

// compileStep returns the first step of a path and its length in bytes, which is 0 if it is not understood.
func compileStep(path string) (pathStep, int) {
	match := pathPart.FindStringSubmatchIndex(path)
	for i, kind := range pathPart.SubexpNames() {
		part := group(path, match, int64(i))
		if kind == "" || part.IsNull() {
			continue
		}
		switch text := part.Text(); kind {
		case "function":
			if run := pathFunctions[text]; run != nil {
				return pathStep{one: run}, match[1]
			}
		case "all":
			return pathStep{many: children}, match[1]
		case "name":
			return pathStep{one: func(from gjson.Result) gjson.Result { return member(from, text) }}, match[1]
		case "indexes":
			return indexStep(text), match[1]
		case "slice":
			return sliceStep(text), match[1]
		default:
			if holds := compileFilter(text); holds != nil {
				return filterStep(holds), match[1]
			}
		}
	}
	return pathStep{}, 0
}

// member returns the last value of that name, as a map would.
func member(object gjson.Result, name string) (found gjson.Result) {
	if object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			if key.Str == name {
				found = value
			}
			return true
		})
	}
	return found
}

func children(found []gjson.Result, from gjson.Result) []gjson.Result {
	if from.Type == gjson.JSON {
		from.ForEach(func(_, value gjson.Result) bool {
			found = append(found, value)
			return len(found) <= maxPathMatches
		})
	}
	return found
}

func descendants(found []gjson.Result, from gjson.Result) []gjson.Result {
	if from.Type == gjson.JSON && len(found) <= maxPathMatches {
		found = append(found, from)
		for _, child := range children(nil, from) {
			found = descendants(found, child)
		}
	}
	return found
}

func jsonLength(of gjson.Result) gjson.Result {
	if of.Type != gjson.JSON {
		return gjson.Result{}
	}
	n := 0
	of.ForEach(func(_, _ gjson.Result) bool { n++; return true })
	return gjson.Parse(strconv.Itoa(n))
}

func elementAt(array gjson.Result, index int) (found gjson.Result) {
	if !array.IsArray() {
		return found
	}
	if index < 0 {
		index += int(jsonLength(array).Num)
	}
	array.ForEach(func(_, value gjson.Result) bool {
		if index == 0 {
			found = value
		}
		index--
		return index >= 0
	})
	return found
}

func indexStep(list string) pathStep {
	var indexes []int
	for text := range strings.SplitSeq(list, ",") {
		index, _ := strconv.Atoi(strings.TrimSpace(text))
		indexes = append(indexes, index)
	}
	if len(indexes) == 1 {
		return pathStep{one: func(from gjson.Result) gjson.Result { return elementAt(from, indexes[0]) }}
	}
	return pathStep{many: func(found []gjson.Result, from gjson.Result) []gjson.Result {
		for _, index := range indexes {
			if value := elementAt(from, index); value.Exists() {
				found = append(found, value)
			}
		}
		return found
	}}
}

func sliceStep(bounds string) pathStep {
	first, last, _ := strings.Cut(bounds, ":")
	return pathStep{many: func(found []gjson.Result, from gjson.Result) []gjson.Result {
		if !from.IsArray() {
			return found
		}
		elements := from.Array()
		bound := func(text string, absent int) int {
			n, err := strconv.Atoi(text)
			if err != nil {
				return absent
			}
			if n < 0 {
				n += len(elements)
			}
			return max(min(n, len(elements)), 0)
		}
		start := bound(first, 0)
		return append(found, elements[start:max(start, bound(last, len(elements)))]...)
	}}
}

func filterStep(holds func(gjson.Result) bool) pathStep {
	return pathStep{many: func(found []gjson.Result, from gjson.Result) []gjson.Result {
		for _, candidate := range from.Array() { // of anything but an array, that is the value itself
			if holds(candidate) {
				found = append(found, candidate)
			}
		}
		return found
	}}
}

// compileFilter takes comparisons with a constant, joined by && and ||. It is nil for anything else.
func compileFilter(text string) func(gjson.Result) bool {
	for _, connective := range []string{"||", "&&"} {
		if a, b, found := strings.Cut(text, connective); found {
			left, right := compileFilter(a), compileFilter(b)
			if left == nil || right == nil {
				return nil
			}
			return func(v gjson.Result) bool {
				if first := left(v); first == (connective == "||") {
					return first
				}
				return right(v)
			}
		}
	}
	match := pathCondition.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return nil
	}
	path, err := compilePath("$" + match[1])
	if err != nil || slices.ContainsFunc(path.steps, func(s pathStep) bool { return s.one == nil }) {
		return nil
	}
	want := map[string]outcomes{"==": equal, "!=": ^equal, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal}[match[2]]
	operand := gjson.Parse(match[3])
	if strings.HasPrefix(match[3], "'") {
		operand = gjson.Result{Type: gjson.String, Str: strings.Trim(match[3], "'")}
	}
	return func(v gjson.Result) bool {
		for _, step := range path.steps {
			v = step.one(v)
		}
		if want == 0 {
			return v.Exists()
		}
		if !v.Exists() || v.Type != operand.Type {
			return want&unordered != 0
		}
		return want&order(cmp.Or(cmp.Compare(v.Num, operand.Num), cmp.Compare(v.Str, operand.Str)), 0) != 0
	}
}

// find returns what the path selects in a document; a path that can select several values gives an array.
func (p *jsonPath) find(c *Context, document row.Value) gjson.Result {
	if !json.Valid(document.Bytes()) {
		return gjson.Result{}
	}
	value := gjson.Parse(strings.TrimSpace(document.Text()))
	for i, step := range p.steps {
		if !value.Exists() {
			break
		}
		if step.one == nil {
			return findAll(c, value, p.steps[i:])
		}
		value = step.one(value)
	}
	return value
}

func findAll(c *Context, start gjson.Result, steps []pathStep) gjson.Result {
	values := []gjson.Result{start}
	for _, step := range steps {
		var next []gjson.Result
		for _, value := range values {
			if step.many != nil {
				next = step.many(next, value)
			} else if found := step.one(value); found.Exists() {
				next = append(next, found)
			}
			if len(next) > maxPathMatches {
				c.fail("a JSON path selects over the limit of %d values", maxPathMatches)
				return gjson.Result{}
			}
		}
		values = next
	}
	out := append(c.Arena.Buffer(), '[')
	for _, value := range values {
		if len(out) <= MaxResultBytes {
			out = append(separate(out), value.Raw...)
		}
	}
	return gjson.Parse(c.keep(append(out, ']')).Text())
}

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

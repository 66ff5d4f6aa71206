package plan

import (
	"github.com/joinery/joinery/enrich/internal/operator"
)

// aggregateEntry declares a built-in aggregate, and its line of the reference page.
type aggregateEntry struct {
	names []string
	aggregateFunction
	syntax, result, cost string
}

// What one change to a group costs.
const (
	costConstant = "Constant"
	costSearch   = "Logarithmic"
	costValues   = "The group's distinct values"
	costRows     = "The group's rows"
	costPick     = "Constant, or logarithmic if rows can be retracted"
)

func taking(minArgs, maxArgs int, bind aggregateBinder) aggregateFunction {
	return aggregateFunction{minArgs: minArgs, maxArgs: maxArgs, bind: bind}
}

func (f aggregateFunction) inOrder() aggregateFunction { f.ordered = true; return f }

func (f aggregateFunction) treatingNulls(how ...string) aggregateFunction { f.nulls = how; return f }

const (
	ignoreNulls  = "IGNORE NULLS"
	respectNulls = "RESPECT NULLS"
)

var builtinAggregates = []aggregateEntry{
	{[]string{"COUNT"}, taking(0, MaxColumns, bindCount), "COUNT(*), COUNT(x, ...)", "The number of rows, or of those with no NULL argument, as a BIGINT.", costConstant},
	{
		[]string{"APPROX_COUNT_DISTINCT"}, taking(1, 1, bindDistinctCount), "APPROX_COUNT_DISTINCT(x)",
		"The same as `COUNT(DISTINCT x)`, and so exact.", costConstant,
	},
	{
		[]string{"SUM"}, taking(1, 1, bindSum), "SUM(x)",
		"BIGINT for integers, DECIMAL(38, s) for decimals. Floats are summed exactly and rounded once.", costConstant,
	},
	{
		[]string{"AVG"}, taking(1, 1, bindSum), "AVG(x)",
		"The mean, in the type of x: cut toward zero for integers, and with at least 6 places for decimals.", costConstant,
	},
	{
		[]string{"VAR_POP"}, taking(1, 1, bindVariance(operator.Spread{})), "VAR_POP(x)",
		"The population variance, typed as `AVG`. As in Flink, each step drops the fraction for integers and keeps 6 places for decimals.", costConstant,
	},
	{
		[]string{"VAR_SAMP", "VARIANCE"}, taking(1, 1, bindVariance(operator.Spread{Sample: true})), "VAR_SAMP(x)",
		"The sample variance; NULL for one value.", costConstant,
	},
	{[]string{"STDDEV_POP"}, taking(1, 1, bindVariance(operator.Spread{Root: true})), "STDDEV_POP(x)", "The square root of `VAR_POP`.", costConstant},
	{
		[]string{"STDDEV_SAMP", "STDDEV"}, taking(1, 1, bindVariance(operator.Spread{Sample: true, Root: true})), "STDDEV_SAMP(x)",
		"The square root of `VAR_SAMP`.", costConstant,
	},
	{
		[]string{"PERCENTILE"}, taking(2, 3, bindPercentile), "PERCENTILE(x, p, [frequency])",
		"The DOUBLE at the constant fraction p of the sorted values, interpolated; an array for an array of fractions. " +
			"A row counts frequency times.", costSearch,
	},
	{[]string{"MIN"}, taking(1, 1, bindExtreme), "MIN(x)", "The least value.", costPick},
	{[]string{"MAX"}, taking(1, 1, bindExtreme), "MAX(x)", "The greatest value.", costPick},
	{[]string{"FIRST_VALUE"}, taking(1, 1, bindPick).treatingNulls(ignoreNulls), "FIRST_VALUE(x)", "The value that arrived first.", costPick},
	{[]string{"LAST_VALUE"}, taking(1, 1, bindPick).treatingNulls(ignoreNulls), "LAST_VALUE(x)", "The value that arrived last.", costPick},
	{[]string{"SINGLE_VALUE"}, taking(1, 1, bindSingleValue), "SINGLE_VALUE(x)", "The value of the only row. A second row fails the group.", costSearch},
	{[]string{"COLLECT"}, taking(1, 1, bindCollect), "COLLECT(x)", "A MULTISET, which `mapToString` makes text.", costValues},
	{
		[]string{"ARRAY_AGG"}, taking(1, 1, bindArrayAgg).inOrder().treatingNulls(ignoreNulls, respectNulls),
		"ARRAY_AGG(x [IGNORE NULLS] [ORDER BY y])", "An array, by default with the NULLs.", costRows,
	},
	{
		[]string{"LISTAGG"}, taking(1, 2, bindListAgg).inOrder(), "LISTAGG(s, [separator]) [WITHIN GROUP (ORDER BY y)]",
		"The texts joined, by default with commas. A value keeps its place when its row changes in another column.", costRows,
	},
	{
		[]string{"GROUP_CONCAT"}, taking(1, MaxColumns, bindGroupConcat).inOrder(), "GROUP_CONCAT(x, ... [ORDER BY y] [SEPARATOR s])",
		"The same for any type, as in MySQL.", costRows,
	},
	{
		[]string{"JSON_ARRAYAGG"}, taking(2, 2, bindJSONArrayAgg), "JSON_ARRAYAGG(x [NULL|ABSENT ON NULL])",
		"A JSON array, by default without the NULLs; `[]` for no values.", costRows,
	},
	{
		[]string{"JSON_OBJECTAGG"}, taking(3, 3, bindJSONObjectAgg), "JSON_OBJECTAGG(key VALUE x [NULL|ABSENT ON NULL])",
		"A JSON object, by default with the NULLs; `{}` for no values. A key that is NULL or repeated fails the group.", costRows,
	},
}

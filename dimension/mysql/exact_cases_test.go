package mysql_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/joinery/joinery/row"
)

// A kind is a column type, with values for its rows and others that only keys have.
type kind struct {
	typ, keyType   string
	values, others []string
	// equal is the server's own condition for a row d and a key k, if not plain equality.
	equal string
}

func list(values string) []string { return strings.Split(values, "|") }

func integers(typ, values string) kind {
	return kind{typ: typ, keyType: "BIGINT", values: list(values + "|0|1"), others: list("-1|2|256|65536|4294967296|-9223372036854775808")}
}

func dates(typ, values string) kind {
	return kind{typ: typ, values: list(values + "|'0000-00-00'"), equal: "%[1]s = %[2]s AND DAY(%[2]s) > 0"}
}

var texts = list(`''|' '|'a'|'A'|'a '|'ä'|'ae'|'ss'|'ß'|'?'|'€'|'1'|'01'|'it''s'|'\\'|'a\0'|'%'`)

func text(typ, collation string, values ...string) kind {
	charset, _, _ := strings.Cut(collation, "_")
	held := "CONVERT(%[2]s USING " + charset + ")"
	k := kind{
		typ: typ + " COLLATE " + collation, keyType: "VARCHAR(30) COLLATE utf8mb4_bin", values: values,
		others: append(list(`'😀'|'😁'|'中'|'Ä '|'RED'|'red,blue'|'2'|''') OR 1=1 -- '`), texts...),
		equal:  "%[1]s = " + held + " COLLATE " + collation + " AND HEX(CONVERT(" + held + " USING utf8mb4)) = HEX(%[2]s)",
	}
	if values == nil {
		k.values = texts
		if charset == "utf8mb4" {
			k.values = append(list("'😀'|'中'"), texts...)
		}
	}
	return k
}

func kinds(flavor string) []kind {
	all := []kind{
		integers("TINYINT(1)", "-128|127|5"), integers("TINYINT UNSIGNED", "255"), integers("SMALLINT", "-32768|32767"),
		integers("MEDIUMINT UNSIGNED", "16777215"), integers("INT", "-2147483648|2147483647"), integers("INT UNSIGNED", "4294967295"),
		integers("BIGINT", "9007199254740992|9007199254740993|9223372036854775807"), integers("BIT(9)", "511|256"),
		{typ: "BIGINT UNSIGNED", keyType: "DECIMAL(30,0)", values: list("0|9223372036854775808|18446744073709551614|18446744073709551615"), others: list("-1|18446744073709551616")},
		{typ: "YEAR", keyType: "INT", values: list("0|1901|2024|2155"), others: list("24|2000|1"), equal: "%s + 0 = %s"},
		{typ: "BIT(1)", values: list("0|1")},
		{typ: "BIT(64)", values: list("0|5|18446744073709551614|18446744073709551615")},
		{typ: "DECIMAL(10,2)", keyType: "DECIMAL(14,4)", values: list("0|-0.01|1.5|99999999.99"), others: list("1.501|100000000")},
		{typ: "DECIMAL(38,18)", values: list("0|12345678901234567890.123456789012345678|12345678901234567890.123456789012345679")},
		{typ: "DECIMAL(65,30)", values: list("0|-1e-30|1.5|12345678901234567890123456789012345.5")},
		{typ: "FLOAT", values: list("0|1.1|1234567.9|-3.4e38|1e-30")},
		{typ: "DOUBLE", values: list("0|0.1|0.30000000000000004|0.3|1.7e308|-5e-300")},
		dates("DATE", "'0001-01-01'|'1969-12-31'|'2024-02-29'|'9999-12-31'|'2024-05-00'"),
		dates("DATETIME", "'1000-01-01'|'2024-03-31 02:30:00'|'9999-12-31 23:59:59'"),
		dates("DATETIME(6)", "'2024-01-01'|'2024-01-01 00:00:00.000001'|'1969-12-31 23:59:59.5'"),
		{
			typ: "TIMESTAMP(3) NULL", values: list("'1970-01-01 05:30:01'|'2024-10-27 02:30:00.123'|'2038-01-19 03:14:07'|'0000-00-00'"),
			equal: "%[1]s = %[2]s AND DAY(%[2]s) > 0",
		},
		{typ: "TIME", values: list("'00:00:00'|'24:00:00'|'838:59:59'|'-838:59:59'")},
		{typ: "TIME(3)", values: list("'-00:00:00.250'|'00:00:00.250'|'100:00:00.5'|'838:59:59'")},
		{typ: "BINARY(3)", values: list("''|'a'|'A'|x'ff00'|'a '")},
		{typ: "VARBINARY(9)", values: list("''|'a'|'A'|x'6100'|x'ff'|'a '|x'275c'")},
		{typ: "BLOB", values: list("''|x'00'|REPEAT('a', 300)|REPEAT('a', 301)")},
		{typ: "POINT", values: list("POINT(1, 2)|POINT(2, 1)|POINT(0, 0)"), equal: "HEX(%s) = HEX(%s)"},
		{typ: "JSON", values: list(`'null'|'"a"'|'"A"'|'[1, 2]'|'{"id": 9007199254740993}'`)},
		text("ENUM('red', '2', 'ä', '')", "utf8mb4_general_ci", "'red'", "'2'", "'ä'", "''"),
		text("SET('red', 'blue', '1')", "latin1_swedish_ci", "'red'", "'blue,red'", "'1'", "''"),
		text("CHAR(9)", "utf8mb4_general_ci"), text("VARCHAR(9)", "utf8mb4_bin"), text("VARCHAR(9)", "utf8mb4_unicode_ci"),
		text("VARCHAR(9)", "latin1_swedish_ci"), text("TEXT", "utf8mb3_general_ci"), text("VARCHAR(9)", "latin1_german2_ci"),
	}
	if flavor == "mysql" {
		return append(all, text("VARCHAR(9)", "utf8mb4_0900_ai_ci"), text("VARCHAR(9)", "utf8mb4_0900_bin"))
	}
	return append(all, text("VARCHAR(9)", "utf8mb4_general_nopad_ci"),
		kind{typ: "UUID", values: list("'123e4567-e89b-12d3-a456-426655440000'|'00000000-0000-0000-0000-000000000000'")},
		kind{typ: "INET6", values: list("'::1'|'2001:db8::ff'|'::ffff:192.0.2.1'")})
}

// A sample is a generated table, a table of keys with the same names, and the joins to try.
type sample struct {
	random *rand.Rand
	table  string
	kinds  []kind
	names  []string
	joins  [][]int
}

func newSample(seed uint64, flavor string) *sample {
	s := &sample{random: rand.New(rand.NewPCG(seed, 0)), kinds: kinds(flavor)}
	odd := list("select|a b|x`y|größe|it's|a.b|?|1e|%d")
	s.table = row.QuoteName("the rows-" + odd[s.random.IntN(4)])
	s.random.Shuffle(len(s.kinds), func(i, j int) { s.kinds[i], s.kinds[j] = s.kinds[j], s.kinds[i] })
	for i, k := range s.kinds {
		s.names = append(s.names, row.QuoteName(odd[s.random.IntN(len(odd))]+fmt.Sprint("_", i)))
		// A floating column cannot be all of a lookup's key.
		if k.typ != "FLOAT" && k.typ != "DOUBLE" {
			s.joins = append(s.joins, []int{i})
		}
		if i%2 == 1 && (k.typ != "FLOAT" && k.typ != "DOUBLE" || len(s.joins) > 0 && s.joins[len(s.joins)-1][0] == i-1) {
			s.joins = append(s.joins, []int{i, i - 1})
		}
	}
	return s
}

func (s *sample) create() string {
	var columns, keys, indexes []string
	for i, k := range s.kinds {
		columns, keys = append(columns, s.names[i]+" "+k.typ), append(keys, s.names[i]+" "+cmp.Or(k.keyType, k.typ))
	}
	for _, join := range s.joins {
		var names []string
		for _, i := range join {
			if word, _, _ := strings.Cut(s.kinds[i].typ, " "); !slices.Contains(list("BLOB|TEXT|JSON|POINT"), word) {
				names = append(names, s.names[i])
			}
		}
		if len(names) > 0 && s.random.IntN(3) > 0 {
			indexes = append(indexes, ", KEY ("+strings.Join(names, ", ")+")")
		}
	}
	return fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, %s%s); CREATE TABLE probes (id INT PRIMARY KEY, %s);",
		s.table, strings.Join(columns, ", "), strings.Join(indexes, ""), strings.Join(keys, ", "))
}

// replace writes random rows with the ids from first to last.
func (s *sample) replace(table string, first, last int) string {
	var rows []string
	for id := first; id <= last; id++ {
		values := []string{fmt.Sprint(id)}
		for _, k := range s.kinds {
			choices := slices.Concat(k.values, []string{"NULL"})
			if table == "probes" {
				choices = append(choices, k.others...)
			}
			values = append(values, choices[s.random.IntN(len(choices))])
		}
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	return "SET NAMES utf8mb4, sql_mode = ''; REPLACE INTO " + table + " VALUES " + strings.Join(rows, ", ") + ";"
}

// condition is that of a join, for the server or else for Joinery.
func (s *sample) condition(join []int, server bool) string {
	var parts []string
	for _, i := range join {
		format := "%s = %s"
		if server {
			format = cmp.Or(s.kinds[i].equal, format)
		}
		parts = append(parts, fmt.Sprintf(format, "d."+s.names[i], "k."+s.names[i]))
	}
	return strings.Join(parts, " AND ")
}

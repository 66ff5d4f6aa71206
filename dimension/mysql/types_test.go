package mysql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

var inferredTypes = []struct{ source, literal, typ, value string }{
	{"TINYINT(1)", "-2", "TINYINT", "-2"},
	{"TINYINT UNSIGNED", "255", "SMALLINT", "255"},
	{"SMALLINT UNSIGNED", "65535", "INT", "65535"},
	{"MEDIUMINT", "-8388608", "INT", "-8388608"},
	{"INT(12) ZEROFILL", "4294967295", "BIGINT", "4294967295"},
	{"BIGINT", "-9223372036854775808", "BIGINT", "-9223372036854775808"},
	{"BIGINT UNSIGNED", "18446744073709551615", "DECIMAL(20, 0)", "18446744073709551615"},
	{"BIGINT UNSIGNED", "7", "DECIMAL(20, 0)", "7"},
	{"BIT(1)", "1", "BOOLEAN", "true"},
	{"BIT(1)", "0", "BOOLEAN", "false"},
	{"BIT(9)", "257", "BIGINT", "257"},
	{"BIT(64)", "18446744073709551615", "DECIMAL(20, 0)", "18446744073709551615"},
	{"YEAR", "2155", "INT", "2155"},
	{"DECIMAL(38,18)", "-12345678901234567890.123456789012345678", "DECIMAL(38, 18)", "-12345678901234567890.123456789012345678"},
	{"DECIMAL(6,2) ZEROFILL", "1.5", "DECIMAL(6, 2)", "1.50"},
	{"DECIMAL(2,2)", "-0.05", "DECIMAL(2, 2)", "-0.05"},
	{"DECIMAL(40,1)", "1.5", "STRING", `"1.5"`},
	{"FLOAT", "1234567.9", "FLOAT", "1234567.9"},
	{"DOUBLE", "0.1", "DOUBLE", "0.1"},
	{"DATE", "'0001-01-01'", "DATE", `"0001-01-01"`},
	{"DATE", "'0000-00-00'", "DATE", "null"},
	{"DATE", "'2024-02-31'", "DATE", "null"},
	{"DATETIME", "'2024-00-10 10:00:00'", "TIMESTAMP(0)", "null"},
	{"DATETIME(6)", "'9999-12-31 23:59:59.999999'", "TIMESTAMP(6)", `"9999-12-31 23:59:59.999999"`},
	{"TIMESTAMP(3) NULL", "'2024-01-01 03:00:00.12'", "TIMESTAMP_LTZ(3)", `"2023-12-31T18:00:00.120Z"`},
	{"TIMESTAMP NULL", "'0000-00-00'", "TIMESTAMP_LTZ(0)", "null"},
	{"TIME", "'-838:59:59'", "STRING", `"-838:59:59"`},
	{"TIME(3)", "'-00:00:00.25'", "STRING", `"-00:00:00.250"`},
	{"TIME(3)", "'00:00:00'", "STRING", `"00:00:00.000"`},
	{"CHAR(5) CHARSET latin1", "'“€”'", "STRING", `"“€”"`},
	{"TEXT", "'東京 🚀'", "STRING", `"東京 🚀"`},
	{"VARCHAR(5)", "''", "STRING", `""`},
	{"ENUM('unsigned','1')", "'1'", "STRING", `"1"`},
	{"SET('a','b')", "'b,a'", "STRING", `"a,b"`},
	{"JSON", `'[9007199254740993]'`, "STRING", `"[9007199254740993]"`},
	{"BINARY(3)", "x'ff'", "BYTES", `"/wAA"`},
	{"BLOB", "x'00'", "BYTES", `"AA=="`},
	{"POINT", "POINT(0, 0)", "BYTES", `"AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA=="`},
}

func TestEveryTypeIsReadExactlyFromATableAndAQuery(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		var columns, literals, values []string
		for i, c := range inferredTypes {
			columns = append(columns, fmt.Sprintf("`c %d.ö``?` %s", i, c.source))
			literals, values = append(literals, c.literal), append(values, c.value)
		}
		db.Exec(t, "SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+09:00'; CREATE TABLE `order-lines` ("+
			strings.Join(columns, ", ")+") COLLATE utf8mb4_bin; INSERT INTO `order-lines` VALUES ("+strings.Join(literals, ", ")+"), ("+
			strings.Repeat("NULL, ", len(columns)-1)+"NULL)")
		factory := Factory(nil)
		for _, source := range []with{{"table-name": "order-lines"}, {"query": "SELECT * FROM `order-lines` -- all?\n;"}} {
			d := define(t, factory, db, source, row.Schema{})
			schema := describe(t, d)
			for i, c := range inferredTypes {
				if got := schema.Columns[i].Type; got.String() != c.typ || got.NotNull {
					t.Errorf("%v: %s is %s, want a nullable %s", source, c.source, got, c.typ)
				}
				if got := schema.Columns[i].Type.Collation; strings.Contains(c.source, "latin1") && got.Name != "latin1_swedish_ci" {
					t.Errorf("%v: %s has collation %s", source, c.source, got.Name)
				}
			}
			wantRows(t, d, schema, strings.Join(values, ","), strings.Repeat("null,", len(columns)-1)+"null")
		}
	})
}

func TestDeclaredTypesConvertExactlyOrFail(t *testing.T) {
	t.Parallel()
	kind := func(k row.Kind, precision int) row.Type { return row.Type{Kind: k, Precision: precision} }
	cases := []struct {
		expression string
		declared   row.Type
		want       string // a value, or after "!" what the error must quote
	}{
		{"-1", row.BooleanType, "true"},
		{"0.00", row.BooleanType, "false"},
		{"300", kind(row.KindTinyInt, 0), "!300"},
		{"300", row.StringType, `"300"`},
		{"18446744073709551615", row.BigIntType, "!18446744073709551615"},
		{"9007199254740993", row.DoubleType, "!9007199254740993"},
		{"12.00", row.IntType, "12"},
		{"12.50", row.IntType, "!12.50"},
		{"12.50", row.DecimalType(3, 1), "12.5"},
		{"12.55", row.DecimalType(3, 1), "!12.55"},
		{"123.5", row.DecimalType(3, 1), "!123.5"},
		{"19.90", row.DoubleType, "19.9"},
		{"1e-1", kind(row.KindFloat, 0), "0.1"},
		{"1e0/3", kind(row.KindFloat, 0), "!0.333"},
		{"25e-1", row.DecimalType(5, 2), "2.50"},
		{"CAST(42 AS CHAR) COLLATE utf8mb4_bin", row.IntType, "42"},
		{"'4x' COLLATE utf8mb4_bin", row.IntType, "!4x"},
		{"x'ff'", row.StringType, `!\xff`},
		{"TIMESTAMP '2024-01-31 08:00:00.120000'", kind(row.KindTimestamp, 3), `"2024-01-31 08:00:00.120"`},
		{"TIMESTAMP '2024-01-31 08:00:00.1234'", kind(row.KindTimestamp, 3), "!08:00:00.1234"},
		{"TIMESTAMP '2024-01-31 00:00:00'", row.DateType, `"2024-01-31"`},
		{"TIMESTAMP '2024-01-31 08:00:00'", row.DateType, "!08:00:00"},
		{"DATE '2024-01-31'", kind(row.KindTimestamp, 0), `"2024-01-31 00:00:00"`},
		{"TIME '08:30:00'", kind(row.KindTime, 0), `"08:30:00"`},
		{"TIME '25:00:00'", kind(row.KindTime, 0), "!25:00:00"},
		{"NULLIF(1, 1)", row.IntType, "null"},
		{"NULLIF(1, 1)", row.Type{Kind: row.KindInt, NotNull: true}, "!NOT NULL"},
	}
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		for _, c := range cases {
			t.Run(c.expression+" as "+c.declared.String(), func(t *testing.T) {
				d := open(t, db, with{"query": "SELECT " + c.expression + " AS Amount"}, row.Column{Name: "amount", Type: c.declared})
				schema := describe(t, d)
				if quoted, fails := strings.CutPrefix(c.want, "!"); fails {
					_, err := scanRows(t, d, schema)
					wantProblem(t, err, problem.SourceFailed, "`amount`", quoted)
				} else {
					wantRows(t, d, schema, c.want)
				}
			})
		}
	})
}

func BenchmarkScan(b *testing.B) {
	db := testservices.MariaDB(b)
	fill(b, db, 4)
	d := open(b, db, with{"table-name": "big"})
	schema, rows := describe(b, d), 0
	b.ReportAllocs()
	for b.Loop() {
		if err := scanWith(b, d, schema, func(batch *row.Batch) error { rows += batch.Len(); return nil }); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}

package sql

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

// outline writes the fields of a node that are set, leaving out positions and source text.
func outline(v reflect.Value) string {
	switch node := v.Interface().(type) {
	case Expr:
		if c, ok := node.(*Call); !ok || c.Over == nil && c.OrderBy == nil {
			return show(node)
		}
	case Ident:
		return node.Name
	case ObjectName, row.Type:
		return fmt.Sprint(node)
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return outline(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, outline(v.Index(i)))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.Anonymous && !value.IsZero() {
				parts = append(parts, field.Name+":"+outline(value))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	default:
		return fmt.Sprint(v)
	}
}

// statements pairs a statement with a part of its outline.
var statements = [][2]string{
	{"CREATE TEMPORARY TABLE IF NOT EXISTS s.t WITH ('a' = 'b')", "{Name:s.t Temporary:true IfNotExists:true Options:[{Key:a Value:b}]}"},
	{"CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED COMMENT 'c', p AS id  + 1)", "[{Name:id Type:INT Comment:c} {Name:p Expr:+(id 1) ExprSource:id  + 1}] PrimaryKey:[id]"},
	{"CREATE TABLE t (o BIGINT METADATA FROM 'offset' VIRTUAL)", "Metadata:true MetadataKey:offset Virtual:true"},
	{"CREATE TABLE t (watermark INT, CONSTRAINT k PRIMARY KEY (a, b), WATERMARK FOR a AS a)", "PrimaryKey:[a b] Watermark:{Column:a Expr:a ExprSource:a}"},
	{"CREATE TABLE t PARTITIONED BY (a) LIKE u (EXCLUDING ALL)", "PartitionedBy:[a] Like:{Table:u Options:[{Strategy:EXCLUDING Feature:ALL}]}"},
	{"CREATE TABLE t AS SELECT 1 -- one", "QuerySource:SELECT 1}"},
	{"CREATE OR REPLACE VIEW v (a) COMMENT 'c' AS (VALUES 1)", "OrReplace:true Columns:[a] Comment:c Query:{Body:{Body:{Rows:[[1]]}}} QuerySource:(VALUES 1)"},
	{"CREATE MONITOR m WITH ('a' = 'b')", "{Name:m Options:[{Key:a Value:b}]}"},
	{"INSERT OVERWRITE t (a, b) VALUES (1, 2), ROW(3, 4)", "Overwrite:true Columns:[a b] Query:{Body:{Rows:[[1 2] [3 4]]}}"},
	{"INSERT INTO t (SELECT a)", "{Table:t Query:"},
	{"DROP VIEW IF EXISTS v CASCADE", "{Kind:VIEW Name:v IfExists:true Cascade:true}"},
	{"ALTER MONITOR m RESET ('a')", "{Kind:MONITOR Name:m Reset:[{Key:a}]}"},
	{"ALTER TABLE t ADD COLUMN a INT", "Add:[{Name:a Type:INT}]"},
	{"SHOW SINKS NOT LIKE 'a%'", "{What:SINKS Like:a% NotLike:true}"},
	{"SHOW CREATE TABLE t", "{Kind:TABLE Name:t}"},
	{"SHOW COLUMNS FROM t", "{Name:t}"},
	{"DESC model", "{Name:model}"},
	{"EXPLAIN PLAN FOR INSERT INTO t TABLE u", "{Statement:{Table:t Query:{Body:{Items:[{Star:true}] From:{Name:u}}}"},
	{"SET 'a' = 'b'", "{Option:{Key:a Value:b}}"},
	{"RESET;", "{}"},
	{"USE CATALOG c", "{Catalog:true Name:c}"},
	{"EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT 1; INSERT INTO b SELECT 2; END", "QuerySource:SELECT 1} {Table:b"},
	{"BEGIN STATEMENT SET; INSERT INTO a SELECT 1; END;", "{Inserts:[{Table:a"},
	{"VALUES 1 UNION ALL VALUES 2 INTERSECT VALUES 3", "{Op:UNION All:true Left:{Rows:[[1]]} Right:{Op:INTERSECT"},
	{"WITH w (a) AS (VALUES 1) SELECT DISTINCT w.*, a value FROM w", "Distinct:true Items:[{Star:true Qualifier:[w]} {Expr:a Alias:value}]"},
	{"SELECT a ORDER BY a DESC NULLS LAST OFFSET 2 ROWS FETCH NEXT 3 ROWS ONLY", "OrderBy:[{Expr:a Descending:true NullsLast:true}] Limit:3 Offset:2"},
	{"SELECT 1 GROUP BY (), (a) + 1, GROUPING SETS ((a, b), ROLLUP (c))", "[{} {Exprs:[+(a 1)]} {Kind:3 Items:[{Exprs:[a b]} {Kind:1 Items:[{Exprs:[c]}]}]}]"},
	{"SELECT SUM(a) OVER w WINDOW w AS (ROWS 2 PRECEDING)", "Over:{Name:w}}}] Windows:[{Name:w Window:{Frame:{Rows:true Start:{Kind:1 Offset:2} End:{Kind:2}}}}]"},
	{"SELECT LISTAGG(a) WITHIN GROUP (ORDER BY b)", "Args:[a] OrderBy:[{Expr:b}]"},
	{"SELECT /*+ broadcast(a), LOOKUP('k' = 'v') */ 1", "Hints:[{Name:BROADCAST Args:[a]} {Name:LOOKUP Options:[{Key:k Value:v}]}]"},
	{"SELECT * FROM a LEFT OUTER JOIN b FOR SYSTEM_TIME AS OF a.t c USING (k)", "{Kind:LEFT Left:{Name:a} Right:{Name:b AsOf:a.t Alias:{Name:c}} Using:[k]}"},
	{"SELECT * FROM ((SELECT 1) a NATURAL JOIN b), UNNEST(x) WITH ORDINALITY u (v, n)", "Right:{Args:[x] Ordinality:true Alias:{Name:u Columns:[v n]}}"},
	{"SELECT * FROM TABLE(SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), gap => 1))", "[{Table:{Name:t} PartitionBy:[k]} {Descriptor:[ts]} {Name:gap Expr:1}]"},
	{"SELECT * FROM t, LATERAL f((SELECT 1))", "Right:{Lateral:true Name:f Args:[{Table:{Query:"},
}

func TestStatements(t *testing.T) {
	for _, c := range statements {
		parsed, err := Parse(c[0])
		if err != nil || len(parsed) != 1 {
			t.Errorf("%s: %d statements, %v", c[0], len(parsed), err)
		} else if got := outline(reflect.ValueOf(parsed[0])); !strings.Contains(got, c[1]) {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestTextAndPositionsSurviveAnyLineEnding(t *testing.T) {
	for _, eol := range []string{"\n", "\r\n", "\r"} {
		source := "select 'é;',/* ; */\u00a0`b`" + eol + "\tFROM t"
		parsed, err := Parse("\uFEFF;SHOW TABLES; -- a; note" + eol + "  " + source + eol)
		if err != nil || len(parsed) != 2 {
			t.Fatalf("%q: %d statements, %v", eol, len(parsed), err)
		}
		s := parsed[1].(*QueryStatement)
		if s.Source() != source || s.Canonical() != "select 'é;' , `b` FROM t" {
			t.Errorf("%q: source %q, canonical %q", eol, s.Source(), s.Canonical())
		}
		body := s.Query.Body.(*Select)
		got := [...]Pos{parsed[0].Position(), s.Position(), body.Items[1].Expr.Position(), body.From.Position()}
		if want := [...]Pos{{1, 2}, {2, 3}, {2, 23}, {3, 7}}; got != want {
			t.Errorf("%q: positions %v, want %v", eol, got, want)
		}
	}
}

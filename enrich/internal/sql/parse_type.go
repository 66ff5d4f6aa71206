package sql

import (
	"maps"
	"math"
	"slices"

	"github.com/joinery/joinery/row"
)

const (
	maxLength                 = math.MaxInt32 // of text and bytes, and Flink's way to say unbounded
	maxFractionDigits         = 9
	defaultDecimalPrecision   = 10
	defaultTimestampPrecision = 6
)

var typeKinds = map[string]row.Kind{
	"BOOLEAN": row.KindBoolean, "TINYINT": row.KindTinyInt, "SMALLINT": row.KindSmallInt,
	"INT": row.KindInt, "INTEGER": row.KindInt, "BIGINT": row.KindBigInt,
	"FLOAT": row.KindFloat, "REAL": row.KindFloat, "DOUBLE": row.KindDouble,
	"DECIMAL": row.KindDecimal, "DEC": row.KindDecimal, "NUMERIC": row.KindDecimal,
	"CHAR": row.KindChar, "CHARACTER": row.KindChar, "VARCHAR": row.KindVarchar, "STRING": row.KindVarchar,
	"BINARY": row.KindBinary, "VARBINARY": row.KindVarbinary, "BYTES": row.KindVarbinary,
	"DATE": row.KindDate, "TIME": row.KindTime, "TIMESTAMP": row.KindTimestamp, "TIMESTAMP_LTZ": row.KindTimestampLTZ,
	"INTERVAL": row.KindIntervalMillis,
	"ARRAY":    row.KindArray, "MAP": row.KindMap, "MULTISET": row.KindMultiset, "ROW": row.KindRow,
}

// foreignTypes maps the type names of other systems to Flink's.
var foreignTypes = map[string]string{
	"TEXT": "STRING", "JSON": "STRING", "UUID": "STRING", "BLOB": "BYTES", "BOOL": "BOOLEAN", "DATETIME": "TIMESTAMP",
	"TIMESTAMPTZ": "TIMESTAMP_LTZ", "LONG": "BIGINT", "SIGNED": "BIGINT", "MEDIUMINT": "INT", "STRUCT": "ROW",
}

func (p *parser) dataType() row.Type {
	defer p.leave(p.enter())
	t := p.baseType()
	for {
		// In RETURNING INT NULL ON ERROR, the NULL is not the type's.
		t.NotNull = p.clause("NOT", "NULL")
		if !t.NotNull && !p.at("NULL", "ON") {
			p.accept("NULL")
		}
		collection := p.acceptOneOf("ARRAY", "MULTISET")
		if collection == "" {
			return t
		}
		t = row.Type{Kind: typeKinds[collection], Elem: new(t)}
		if p.depth+typeDepth(&t) > MaxDepth {
			p.tooDeep()
		}
	}
}

func typeDepth(t *row.Type) int {
	if t == nil {
		return 0
	}
	deepest := max(typeDepth(t.Key), typeDepth(t.Elem))
	for i := range t.Fields {
		deepest = max(deepest, typeDepth(&t.Fields[i].Type))
	}
	return deepest + 1
}

func (p *parser) baseType() row.Type {
	switch name := p.typeName(); typeKinds[name] {
	case row.KindDouble:
		p.accept("PRECISION")
		return row.DoubleType
	case row.KindDecimal:
		return p.decimalType()
	case row.KindChar, row.KindVarchar, row.KindBinary, row.KindVarbinary:
		return p.sizedType(name)
	case row.KindTime, row.KindTimestamp, row.KindTimestampLTZ:
		return p.timeType(typeKinds[name])
	case row.KindIntervalMillis:
		if from, _ := p.intervalRange(); from == "YEAR" || from == "QUARTER" || from == "MONTH" {
			return row.Type{Kind: row.KindIntervalMonths}
		}
		return row.Type{Kind: row.KindIntervalMillis}
	case row.KindArray, row.KindMultiset, row.KindMap:
		return p.collectionType(typeKinds[name])
	case row.KindRow:
		return p.rowType()
	default:
		return row.Type{Kind: typeKinds[name]}
	}
}

func (p *parser) typeName() string {
	name := p.peek().keyword()
	if _, known := typeKinds[name]; !known {
		p.refuse("the type ", unsupportedTypes)
		if ours, ok := foreignTypes[name]; ok {
			fail(p.pos(), "%s is not a Flink SQL type; use %s", p.peek().describe(), ours)
		}
		p.tried = slices.Sorted(maps.Keys(typeKinds))
		p.expected("a type such as INT or STRING")
	}
	return p.next().value
}

// size parses (n) if it comes next.
func (p *parser) size(what string, least, most int64, absent int) int {
	if !p.accept("(") {
		return absent
	}
	n := p.integer(what, least, most)
	p.expect(")")
	return int(n)
}

func (p *parser) decimalType() row.Type {
	if !p.accept("(") {
		return row.DecimalType(defaultDecimalPrecision, 0)
	}
	precision, scale := p.integer("a DECIMAL precision", 1, row.MaxDecimalPrecision), int64(0)
	if p.accept(",") {
		scale = p.integer("a DECIMAL scale", 0, precision)
	}
	p.expect(")")
	return row.DecimalType(int(precision), int(scale))
}

// sizedType follows Flink's SQL planner, where CHAR holds one character but a bare VARCHAR is unbounded.
func (p *parser) sizedType(name string) row.Type {
	t := row.Type{Kind: typeKinds[name]}
	switch {
	case name == "STRING" || name == "BYTES":
		return t
	case t.Kind == row.KindChar && p.accept("VARYING"):
		t.Kind = row.KindVarchar
	case t.Kind == row.KindBinary && p.accept("VARYING"):
		t.Kind = row.KindVarbinary
	}
	if t.Kind == row.KindChar || t.Kind == row.KindBinary {
		t.Precision = p.size("a length", 1, maxLength, 1)
	} else if length := p.size("a length", 1, maxLength, maxLength); length < maxLength {
		t.Precision = length
	}
	return t
}

func (p *parser) timeType(kind row.Kind) row.Type {
	precision := defaultTimestampPrecision
	if kind == row.KindTime {
		precision = 0
	}
	t := row.Type{Kind: kind, Precision: p.size("a precision", 0, maxFractionDigits, precision)}
	if p.at("WITH", "TIME") || kind == row.KindTime && p.at("WITH", "LOCAL") {
		unsupported(p.pos(), kind.String()+" WITH TIME ZONE")
	}
	if kind != row.KindTimestampLTZ && !p.clause("WITHOUT", "TIME", "ZONE") && p.clause("WITH", "LOCAL", "TIME", "ZONE") {
		t.Kind = row.KindTimestampLTZ
	}
	return t
}

func (p *parser) collectionType(kind row.Kind) row.Type {
	t := row.Type{Kind: kind}
	p.expect("<")
	if kind == row.KindMap {
		t.Key = new(p.dataType())
		p.expect(",")
	}
	t.Elem = new(p.dataType())
	p.expect(">")
	return t
}

func (p *parser) rowType() row.Type {
	t := row.Type{Kind: row.KindRow}
	if p.accept("<>") {
		return t
	}
	closer := ">"
	if p.expectOneOf("<", "(") == "(" {
		closer = ")"
	}
	seen := map[string]bool{}
	t.Fields = listUntil(p, closer, func() row.Column {
		written, name := p.peek(), p.anyIdent().Name
		if seen[name] {
			fail(written.Pos, "the ROW already has a field %s; rename one", written.describe())
		}
		seen[name] = true
		field := row.Column{Name: name, Type: p.dataType()}
		if p.comment() == "" && p.peek().kind == tokenString {
			p.next() // a description, which types do not keep
		}
		return field
	})
	return t
}

package mysql

import (
	"strconv"
	"strings"

	"github.com/joinery/joinery/row"
)

// family groups the MySQL types whose values arrive in the same form.
type family uint8

const (
	familyBytes family = iota // also geometries, vectors and whatever else is unknown
	familyInteger
	familyBit
	familyDecimal
	familyFloat
	familyDouble
	familyDate
	familyDatetime
	familyTimestamp
	familyTime
	familyText
	familyNull
)

var families = map[string]family{
	"TINYINT": familyInteger, "SMALLINT": familyInteger, "MEDIUMINT": familyInteger, "INT": familyInteger,
	"BIGINT": familyInteger, "YEAR": familyInteger, "BIT": familyBit, "DECIMAL": familyDecimal,
	"FLOAT": familyFloat, "DOUBLE": familyDouble, "DATE": familyDate, "DATETIME": familyDatetime,
	"TIMESTAMP": familyTimestamp, "TIME": familyTime, "NULL": familyNull,
	"CHAR": familyText, "VARCHAR": familyText, "TINYTEXT": familyText, "TEXT": familyText, "MEDIUMTEXT": familyText,
	"LONGTEXT": familyText, "ENUM": familyText, "SET": familyText, "JSON": familyText,
	"UUID": familyText, "INET4": familyText, "INET6": familyText,
}

// integerTypes gives the signed and the unsigned reading of each integer type.
var integerTypes = map[string][2]row.Type{
	"TINYINT":   {{Kind: row.KindTinyInt}, {Kind: row.KindSmallInt}},
	"SMALLINT":  {{Kind: row.KindSmallInt}, row.IntType},
	"MEDIUMINT": {row.IntType, row.IntType},
	"YEAR":      {row.IntType, row.IntType},
	"INT":       {row.IntType, row.BigIntType},
	"BIGINT":    {row.BigIntType, uint64Type},
}

var uint64Type = row.DecimalType(20, 0)

// sourceColumn is a column as the server describes it.
type sourceColumn struct {
	name, typeName   string
	family           family
	unsigned         bool
	precision, scale int
	collation        string
}

// parseColumnType reads a type as SHOW COLUMNS spells it, such as "decimal(10,2) unsigned".
func parseColumnType(text string) sourceColumn {
	text = strings.ToUpper(text)
	name, _, _ := strings.Cut(strings.ReplaceAll(text, "(", " "), " ")
	column := sourceColumn{typeName: name, family: families[name]}
	if column.family == familyText {
		return column
	}
	column.unsigned = strings.Contains(text, "UNSIGNED")
	_, size, _ := strings.Cut(text, "(")
	size, _, _ = strings.Cut(size, ")")
	precision, scale, _ := strings.Cut(size, ",")
	column.precision, _ = strconv.Atoi(precision)
	column.scale, _ = strconv.Atoi(scale)
	return column
}

// resultColumn reads a type as the driver reports it for a result.
func resultColumn(name, typeName string, precision, scale int64) sourceColumn {
	typeName, unsigned := strings.CutPrefix(typeName, "UNSIGNED ")
	return sourceColumn{
		name: name, typeName: typeName, family: families[typeName], unsigned: unsigned,
		precision: int(precision), scale: int(scale),
	}
}

func (c sourceColumn) isDate() bool { return c.family >= familyDate && c.family <= familyTimestamp }

// inferType gives text and bytes no length, so that widening a column in MySQL changes nothing here.
func (c sourceColumn) inferType() row.Type {
	const maxFraction = 6
	switch c.family {
	case familyInteger:
		if c.unsigned {
			return integerTypes[c.typeName][1]
		}
		return integerTypes[c.typeName][0]
	case familyBit:
		if c.precision == 1 {
			return row.BooleanType
		} else if c.precision > 1 && c.precision < 64 {
			return row.BigIntType
		}
		return uint64Type
	case familyDecimal:
		if c.precision > row.MaxDecimalPrecision {
			return row.StringType
		}
		return row.DecimalType(max(c.precision, c.scale, 1), c.scale)
	case familyFloat:
		return row.Type{Kind: row.KindFloat}
	case familyDouble:
		return row.DoubleType
	case familyDate:
		return row.DateType
	case familyDatetime:
		return row.Type{Kind: row.KindTimestamp, Precision: min(c.precision, maxFraction)}
	case familyTimestamp:
		return row.Type{Kind: row.KindTimestampLTZ, Precision: min(c.precision, maxFraction)}
	case familyBytes:
		return row.BytesType
	default:
		return row.StringType
	}
}

// readableAs reports whether values of the column can be of type t. Each must still fit.
func (c sourceColumn) readableAs(t row.Type) bool {
	switch kind := t.Kind; {
	case kind.IsText() || c.family == familyNull:
		return true
	case c.family == familyText:
		return !kind.IsNested() && kind != row.KindIntervalMonths && kind != row.KindIntervalMillis
	case c.family == familyBytes:
		return kind.IsBinary()
	case c.family == familyTime:
		return kind == row.KindTime
	case c.isDate():
		return kind == row.KindDate || kind.IsTimestamp()
	default:
		return kind.IsNumeric() || kind == row.KindBoolean || kind.IsBinary() && c.family == familyBit
	}
}

// Package sqltype knows MySQL's column types: which of Joinery's each can be read as, and how to convert its values.
package sqltype

import (
	"database/sql/driver"
	"strconv"
	"strings"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Family groups the MySQL types whose values arrive in the same form.
type Family uint8

// The families.
const (
	Bytes Family = iota // also geometries, vectors and whatever else is unknown
	Integer
	Bit
	Decimal
	Float
	Double
	Date
	Datetime
	Timestamp
	Time
	Text
	Null
)

var families = map[string]Family{
	"TINYINT": Integer, "SMALLINT": Integer, "MEDIUMINT": Integer, "INT": Integer,
	"BIGINT": Integer, "YEAR": Integer, "BIT": Bit, "DECIMAL": Decimal,
	"FLOAT": Float, "DOUBLE": Double, "DATE": Date, "DATETIME": Datetime,
	"TIMESTAMP": Timestamp, "TIME": Time, "NULL": Null,
	"CHAR": Text, "VARCHAR": Text, "TINYTEXT": Text, "TEXT": Text, "MEDIUMTEXT": Text,
	"LONGTEXT": Text, "ENUM": Text, "SET": Text, "JSON": Text,
	"UUID": Text, "INET4": Text, "INET6": Text,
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

// Column is a column as the server describes it.
type Column struct {
	Name, TypeName   string
	Family           Family
	Unsigned         bool
	Precision, Scale int
	Collation        string
}

// Parse reads a column's type as SHOW COLUMNS spells it, such as "decimal(10,2) unsigned".
func Parse(columnName, text, collation string) Column {
	text = strings.ToUpper(text)
	name, _, _ := strings.Cut(strings.ReplaceAll(text, "(", " "), " ")
	column := Column{Name: columnName, TypeName: name, Family: families[name], Collation: collation}
	if column.Family == Text {
		return column
	}
	column.Unsigned = strings.Contains(text, "UNSIGNED")
	_, size, _ := strings.Cut(text, "(")
	size, _, _ = strings.Cut(size, ")")
	precision, scale, _ := strings.Cut(size, ",")
	column.Precision, _ = strconv.Atoi(precision)
	column.Scale, _ = strconv.Atoi(scale)
	return column
}

// OfResult returns the columns of the driver's rows.
func OfResult(rows driver.Rows) Columns {
	columns := make(Columns, len(rows.Columns()))
	for i, name := range rows.Columns() {
		precision, scale, _ := rows.(driver.RowsColumnTypePrecisionScale).ColumnTypePrecisionScale(i)
		typeName, unsigned := strings.CutPrefix(rows.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(i), "UNSIGNED ")
		columns[i] = Column{
			Name: name, TypeName: typeName, Family: families[typeName], Unsigned: unsigned,
			Precision: int(precision), Scale: int(scale),
		}
	}
	return columns
}

// Columns are those of a table or a result.
type Columns []Column

// Names returns their names.
func (columns Columns) Names() []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

// Find returns the column that a declared name stands for. If there is none, it returns one of the family Null.
func (columns Columns) Find(name string) (Column, bool) {
	if at := row.Match(columns.Names(), name); at >= 0 {
		return columns[at], true
	}
	return Column{Family: Null}, false
}

// IsFloating reports whether it is a FLOAT or a DOUBLE.
func (c Column) IsFloating() bool { return c.Family == Float || c.Family == Double }

// IsDate reports whether it is a DATE, a DATETIME or a TIMESTAMP.
func (c Column) IsDate() bool { return c.Family >= Date && c.Family <= Timestamp }

// InferType gives text and bytes no length, so that widening a column in MySQL changes nothing here.
func (c Column) InferType() row.Type {
	const maxFraction = 6
	switch c.Family {
	case Integer:
		if c.Unsigned {
			return integerTypes[c.TypeName][1]
		}
		return integerTypes[c.TypeName][0]
	case Bit:
		if c.Precision == 1 {
			return row.BooleanType
		} else if c.Precision > 1 && c.Precision < 64 {
			return row.BigIntType
		}
		return uint64Type
	case Decimal:
		if c.Precision > row.MaxDecimalPrecision {
			return row.StringType
		}
		return row.DecimalType(max(c.Precision, c.Scale, 1), c.Scale)
	case Float:
		return row.Type{Kind: row.KindFloat}
	case Double:
		return row.DoubleType
	case Date:
		return row.DateType
	case Datetime:
		return row.Type{Kind: row.KindTimestamp, Precision: min(c.Precision, maxFraction)}
	case Timestamp:
		return row.Type{Kind: row.KindTimestampLTZ, Precision: min(c.Precision, maxFraction)}
	case Bytes:
		return row.BytesType
	default:
		return row.StringType
	}
}

// ReadableAs reports whether values of the column can be of type t. Each must still fit.
func (c Column) ReadableAs(t row.Type) bool {
	switch kind := t.Kind; {
	case kind.IsText() || c.Family == Null:
		return true
	case c.Family == Text:
		return !kind.IsNested() && kind != row.KindIntervalMonths && kind != row.KindIntervalMillis
	case c.Family == Bytes:
		return kind.IsBinary()
	case c.Family == Time:
		return kind == row.KindTime
	case c.IsDate():
		return kind == row.KindDate || kind.IsTimestamp()
	default:
		return kind.IsNumeric() || kind == row.KindBoolean || kind.IsBinary() && c.Family == Bit
	}
}

// CollationFor names the collation that a column has when it is read as typ, if any.
func (c Column) CollationFor(typ *row.Type) string {
	if !typ.Kind.IsText() || c.Collation == "binary" {
		return ""
	}
	return c.Collation
}

// Mismatch is the error for a column of the table called label that is not readable as it is declared.
func (c Column) Mismatch(code problem.Code, label string, column row.Column) error {
	return problem.New(code, "column %s of %s is %s, which cannot be read as %s; declare it as %s",
		row.QuoteName(column.Name), label, c.TypeName, column.Type, c.InferType())
}

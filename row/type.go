// Package row defines Joinery's types and values, the weighted batches that
// operators exchange, and the binary encoding in which rows are stored.
package row

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is the family of a SQL type. The numbers are stored in data folders.
type Kind uint8

// The kinds, each with the form that its values take.
const (
	KindNull           Kind = iota // the type of a bare NULL
	KindBoolean                    // Bool
	KindTinyInt                    // Int
	KindSmallInt                   // Int
	KindInt                        // Int
	KindBigInt                     // Int
	KindFloat                      // Float, rounded to float32
	KindDouble                     // Float
	KindDecimal                    // the unscaled number: Int where it fits, else BigInt
	KindChar                       // String
	KindVarchar                    // String
	KindBinary                     // Bytes
	KindVarbinary                  // Bytes
	KindDate                       // Int: days since 1970-01-01
	KindTime                       // Int: nanoseconds since midnight
	KindTimestamp                  // Time, read as UTC
	KindTimestampLTZ               // Time
	KindIntervalMonths             // Int: months
	KindIntervalMillis             // Int: milliseconds
	KindArray                      // List of the elements
	KindMap                        // List of key, value, key, value…, keys distinct and in Compare order
	KindMultiset                   // List of element, count, …, ordered like a map
	KindRow                        // List of the fields
)

var kindNames = [...]string{
	"NULL", "BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "CHAR", "VARCHAR",
	"BINARY", "VARBINARY", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "INTERVAL YEAR TO MONTH",
	"INTERVAL DAY TO SECOND", "ARRAY", "MAP", "MULTISET", "ROW",
}

func (k Kind) String() string { return kindNames[k] }

// IsInteger reports whether k is TINYINT, SMALLINT, INT or BIGINT.
func (k Kind) IsInteger() bool { return k >= KindTinyInt && k <= KindBigInt }

// IsFloating reports whether k is FLOAT or DOUBLE.
func (k Kind) IsFloating() bool { return k == KindFloat || k == KindDouble }

// IsNumeric reports whether k is an integer, floating or decimal kind.
func (k Kind) IsNumeric() bool { return k >= KindTinyInt && k <= KindDecimal }

// IsText reports whether k is CHAR or VARCHAR.
func (k Kind) IsText() bool { return k == KindChar || k == KindVarchar }

// IsBinary reports whether k is BINARY or VARBINARY.
func (k Kind) IsBinary() bool { return k == KindBinary || k == KindVarbinary }

// IsTimestamp reports whether k is TIMESTAMP or TIMESTAMP_LTZ.
func (k Kind) IsTimestamp() bool { return k == KindTimestamp || k == KindTimestampLTZ }

// IsNested reports whether k is ARRAY, MAP, MULTISET or ROW.
func (k Kind) IsNested() bool { return k >= KindArray }

// Type is a SQL type.
type Type struct {
	Kind Kind `json:"kind"`
	// Precision counts a decimal's digits, a time's fractional digits, or the
	// length of text and bytes, where 0 on VARCHAR and VARBINARY means unbounded.
	Precision int      `json:"precision,omitempty"`
	Scale     int      `json:"scale,omitempty"`
	NotNull   bool     `json:"not_null,omitempty"`
	Key       *Type    `json:"key,omitempty"`    // of a MAP
	Elem      *Type    `json:"elem,omitempty"`   // of an ARRAY or MULTISET, or a MAP's value
	Fields    []Column `json:"fields,omitempty"` // of a ROW
	// Collation is how a text column read from MySQL compares; nil is exact.
	Collation *Collation `json:"collation,omitempty"`
}

// MaxDecimalPrecision is the most digits that a DECIMAL holds.
const MaxDecimalPrecision = 38

// The types that take no parameters.
var (
	BooleanType = Type{Kind: KindBoolean}
	IntType     = Type{Kind: KindInt}
	BigIntType  = Type{Kind: KindBigInt}
	DoubleType  = Type{Kind: KindDouble}
	StringType  = Type{Kind: KindVarchar}
	BytesType   = Type{Kind: KindVarbinary}
	DateType    = Type{Kind: KindDate}
)

// DecimalType returns DECIMAL(precision, scale).
func DecimalType(precision, scale int) Type {
	return Type{Kind: KindDecimal, Precision: precision, Scale: scale}
}

// Nullable returns t without its NOT NULL.
func (t Type) Nullable() Type {
	t.NotNull = false
	return t
}

// String spells t as Flink does, leaving out NOT NULL.
func (t Type) String() string {
	switch t.Kind {
	case KindDecimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case KindVarchar, KindVarbinary:
		if t.Precision == 0 {
			return map[Kind]string{KindVarchar: "STRING", KindVarbinary: "BYTES"}[t.Kind]
		}
		return fmt.Sprintf("%s(%d)", t.Kind, t.Precision)
	case KindChar, KindBinary, KindTime, KindTimestamp, KindTimestampLTZ:
		return fmt.Sprintf("%s(%d)", t.Kind, t.Precision)
	case KindArray, KindMultiset:
		return fmt.Sprintf("%s<%s>", t.Kind, t.Elem)
	case KindMap:
		return fmt.Sprintf("MAP<%s, %s>", t.Key, t.Elem)
	case KindRow:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = QuoteName(f.Name) + " " + f.Type.String()
		}
		return "ROW<" + strings.Join(fields, ", ") + ">"
	default:
		return t.Kind.String()
	}
}

// Equal reports whether t and u are the same type, nullability and collation aside.
func (t Type) Equal(u Type) bool {
	sameField := func(a, b Column) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }
	return t.Kind == u.Kind && t.Precision == u.Precision && t.Scale == u.Scale &&
		(t.Key == nil || t.Key.Equal(*u.Key)) && (t.Elem == nil || t.Elem.Equal(*u.Elem)) &&
		slices.EqualFunc(t.Fields, u.Fields, sameField)
}

// QuoteName writes a name as a SQL identifier.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Part returns the type of part i of a nested value's List.
func (t *Type) Part(i int) *Type {
	switch {
	case t.Kind == KindRow:
		return &t.Fields[i].Type
	case t.Kind == KindMap && i%2 == 0:
		return t.Key
	case t.Kind == KindMultiset && i%2 == 1:
		return &BigIntType
	default:
		return t.Elem
	}
}

// Column is a named, typed part of a row.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Schema describes the rows of a table, view or sink.
type Schema struct {
	Columns []Column `json:"columns"`
	// Key lists the columns that identify a row. It is nil where there is no
	// key, and empty but not nil where there is never more than one row.
	Key []int `json:"key"`
}

// Keyed reports whether rows have a key.
func (s *Schema) Keyed() bool { return s.Key != nil }

// Names lists the names of the columns.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// Types lists the types of the columns.
func Types(columns []Column) []Type {
	types := make([]Type, len(columns))
	for i, c := range columns {
		types[i] = c.Type
	}
	return types
}

// Match finds name among names: exactly, or else ignoring case where only one
// name fits. It returns -1 if there is none.
func Match(names []string, name string) int {
	found, fits := -1, 0
	for i, candidate := range names {
		if candidate == name {
			return i
		}
		if strings.EqualFold(candidate, name) {
			found, fits = i, fits+1
		}
	}
	if fits != 1 {
		return -1
	}
	return found
}

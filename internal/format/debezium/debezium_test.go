package debezium

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/row"
)

type settings = map[string]string

// readValue reads a change whose row has one field, and returns its value as text, or else the error.
func readValue(t *testing.T, declared row.Type, record string, more settings) (string, format.Change) {
	t.Helper()
	values := settings{}
	for key, value := range more {
		values["debezium-json."+key] = value
	}
	options := connector.NewOptions(values)
	input := Format.ReadInput(options, "", format.InValue)
	if _, err := options.Check(); err != nil {
		t.Fatal(err)
	}
	rows := row.Batch{Width: 1}
	read, err := input.NewChangeDecoder([]row.Column{{Name: "the_value", Type: declared}}, true, nil)
	if err != nil {
		t.Fatal(err)
	}
	change, err := read([]byte(record), &rows)
	if err != nil {
		return "error: " + err.Error(), change
	}
	return string(codec.AppendText(nil, &declared, rows.Values[0])), change
}

func bareChange(value string) string { return `{"op": "c", "after": {"theValue": ` + value + `}}` }

func withSchema(field, value string) string {
	return `{"schema": {"type": "struct", "fields": [{"type": "struct", "field": "after", "fields": [{"field": "theValue", ` + field +
		`}]}]}, "payload": ` + bareChange(value) + `}`
}

func named(name, value string) string {
	return withSchema(`"type": "int64", "name": "io.debezium.time.`+name+`"`, value)
}

func decimalSchema(scale int) string {
	return fmt.Sprintf(`"type": "bytes", "name": "%s", "parameters": {"scale": "%d"}`, connectDecimal, scale)
}

func TestDebeziumValues(t *testing.T) {
	money, date, double := row.DecimalType(10, 2), row.Type{Kind: row.KindDate}, row.Type{Kind: row.KindDouble}
	clock := func(precision int) row.Type { return row.Type{Kind: row.KindTime, Precision: precision} }
	stamp := func(precision int) row.Type { return row.Type{Kind: row.KindTimestamp, Precision: precision} }
	fromMySQL := `{"op": "c", "source": {"connector": "mysql"}, "after": {"the_value": 36000000}}`
	for _, c := range []struct {
		declared     row.Type
		record, want string
		options      settings
	}{
		{money, withSchema(decimalSchema(2), `"B88="`), "19.99", nil},
		{money, withSchema(decimalSchema(4), `"AwzY"`), "19.99", nil},
		{money, withSchema(decimalSchema(2), `"1234"`), "-26588.24", nil},
		{money, withSchema(decimalSchema(2), `19.99`), "19.99", nil},
		{money, withSchema(`"type": "string"`, `"1234"`), "1234.00", nil},
		{double, withSchema(decimalSchema(2), `"B88="`), "19.99", nil},
		{row.StringType, withSchema(decimalSchema(2), `"B88="`), "19.99", nil},
		{money, withSchema(decimalSchema(1<<30), `"B88="`), "error: field the_value: \"B88=\" is not the base64", nil},
		{row.Type{Kind: row.KindInt}, withSchema(`"type": "bytes", "name": "io.debezium.data.Bits"`, `"AQI="`), "513", nil},
		{money, bareChange(`"B88="`), "19.99", nil},
		{money, bareChange(`"+DE="`), "-19.99", nil},
		{money, bareChange(`"19.99"`), "19.99", nil},
		{money, bareChange(`"123"`), "123.00", nil},
		{money, bareChange(`"12345678"`), "12345678.00", nil},
		{money, bareChange(`"1234"`), "error: field the_value: \"1234\" is a number, but also the base64 of -26588.24; set 'debezium-json.decimal-", nil},
		{money, bareChange(`"1234"`), "1234.00", settings{"decimal-handling-mode": "string"}},
		{money, bareChange(`"1234"`), "-26588.24", settings{"decimal-handling-mode": "precise"}},
		{money, bareChange(`"1234"`), "NULL", settings{"ignore-parse-errors": "true"}},
		{row.DecimalType(5, 0), bareChange(`"1234"`), "1234", nil},
		{money, bareChange(`{"scale": 3, "value": "ThY="}`), "19.99", nil},
		{money, bareChange(`{"scale": -2, "value": "Bw=="}`), "700.00", nil},
		{double, bareChange(`"B88="`), "error: field the_value: \"B88=\" is not a number; if it is a decimal in base64, declare", nil},
		{row.Type{Kind: row.KindArray, Elem: &money}, bareChange(`["B88=", null, "AA=="]`), "[19.99, NULL, 0.00]", nil},
		{row.Type{Kind: row.KindRow, Fields: []row.Column{{Name: "on", Type: date}}}, bareChange(`{"x": [1], "on": 1}`), "(1970-01-02)", nil},

		{date, named("Date", "19787"), "2024-03-05", nil},
		{date, named("Timestamp", "86400000"), "1970-01-02", nil},
		{stamp(0), named("Date", "-1"), "1969-12-31 00:00:00", nil},
		{row.Type{Kind: row.KindInt}, named("Date", "19787"), "19787", nil},
		{row.StringType, named("Date", "19787"), "2024-03-05", nil},
		{clock(0), named("Time", "36000000"), "10:00:00", nil},
		{clock(0), named("MicroTime", "36000000"), "00:00:36", nil},
		{clock(9), named("NanoTime", "1"), "00:00:00.000000001", nil},
		{clock(0), named("MicroTime", "90000000000"), "error: field the_value: 90000000000, in units of 1µs, is not a time of day", nil},
		{stamp(3), named("MicroTimestamp", "-1"), "1969-12-31 23:59:59.999", nil},
		{stamp(9), named("NanoTimestamp", "1709629200123456789"), "2024-03-05 09:00:00.123456789", nil},
		{stamp(6), named("Timestamp", "1500"), "1970-01-01 00:00:01.500000", nil},
		{stamp(6), named("MicroTimestamp", "9223372036825200000"), "error: field the_value: 9223372036825200000, in units of 1µs since 1970, is outside", nil},

		{date, bareChange("-3653"), "1960-01-01", nil},
		{date, bareChange("1709629200000"), "2024-03-05", nil},
		{clock(0), bareChange("30600000000"), "08:30:00", nil},
		{clock(3), bareChange("36000000"), "10:00:00.000", nil},
		{clock(6), bareChange("36000000"), "00:00:36.000000", nil},
		{clock(0), fromMySQL, "00:00:36", nil},
		{clock(0), bareChange("36000000"), "error: field the_value: 36000000 is 10:00:00 in milliseconds, but 00:00:36 in microseconds", nil},
		{clock(0), bareChange(`"10:15:30+02:00"`), "08:15:30", nil},
		{stamp(3), bareChange(`"2024-03-05T10:00:00.5+01:00"`), "2024-03-05 09:00:00.500", nil},
		{stamp(3), bareChange("157766400000000"), "1975-01-01 00:00:00.000", nil},
		{stamp(6), bareChange("1709629200123"), "2024-03-05 09:00:00.123000", nil},
		{stamp(0), bareChange("0"), "1970-01-01 00:00:00", nil},
		{stamp(0), bareChange("-315619200000"), "1960-01-01 00:00:00", nil},
		{stamp(6), bareChange("63072000000000"), "1972-01-01 00:00:00.000000", nil},
		{stamp(0), bareChange("253402300799000"), "9999-12-31 23:59:59", nil},
		{stamp(6), bareChange("253402300799999999"), "9999-12-31 23:59:59.999999", nil},
		{stamp(6), bareChange("-315619200000"), "error: field the_value: -315619200000 is 1969-12-28 in units of 1µs, but 1960-01-01", nil},
		{stamp(3), bareChange("1709629200"), "error: field the_value: 1709629200 is 1970-01-20 in units of 1ms, but 2024-03-05", nil},
		{stamp(0), bareChange("1709629200"), "2024-03-05 09:00:00", settings{"epoch-unit": "s"}},
	} {
		got, _ := readValue(t, c.declared, c.record, c.options)
		if got != c.want && (!strings.HasPrefix(c.want, "error") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s as %s: got %s, want %s", c.record, c.declared, got, c.want)
		}
	}
}

// A decimal with no schema is read rightly or refused, whether the connector writes it in base64 or as text.
func TestNoDecimalIsMisread(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		declared := row.DecimalType(12, random.IntN(3))
		unscaled := random.Int64N(1<<(1+random.IntN(32))) * int64(1-2*random.IntN(2))
		if random.IntN(4) == 0 {
			unscaled = -2_700_000 + random.Int64N(2_200_000) // where base64 is often all digits
		}
		want := string(codec.AppendText(nil, &declared, row.BigInt(big.NewInt(unscaled))))
		bytes := binary.BigEndian.AppendUint64(nil, uint64(unscaled))
		for len(bytes) > 1 && int8(bytes[0]) == int8(bytes[1])>>7 {
			bytes = bytes[1:]
		}
		for _, written := range []string{base64.StdEncoding.EncodeToString(bytes), want} {
			got, _ := readValue(t, declared, bareChange(`"`+written+`"`), nil)
			if got != want && !strings.Contains(got, "is a number, but also the base64") {
				t.Fatalf("%q as %s: got %s, want %s", written, declared, got, want)
			}
		}
	}
}

func TestEveryFormOfTheUnavailableValueIsRecognised(t *testing.T) {
	number := row.Type{Kind: row.KindInt}
	for value, declared := range map[string]row.Type{
		`"__debezium_unavailable_value"`:                                         row.StringType,
		`"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`:                             {Kind: row.KindVarbinary},
		`["__debezium_unavailable_value"]`:                                       {Kind: row.KindArray, Elem: &row.StringType},
		`{"__debezium_unavailable_value": "__debezium_unavailable_value"}`:       {Kind: row.KindMap, Key: &row.StringType, Elem: &row.StringType},
		strings.ReplaceAll(fmt.Sprintf("%d", []byte(unavailableText)), " ", ","): {Kind: row.KindArray, Elem: &number},
	} {
		if got, change := readValue(t, declared, bareChange(value), nil); got != "NULL" || !slices.Equal(change.Unchanged, []int{0}) {
			t.Errorf("%s: got %s and %+v", value, got, change)
		}
	}
}

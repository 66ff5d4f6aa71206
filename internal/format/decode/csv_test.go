package decode_test

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

var sales = table(column("shop_name", row.StringType), column("price", row.DecimalType(10, 3)), column("day", row.DateType), column("ok", row.BooleanType))

func TestUntidyCSVGivesTheCleanResult(t *testing.T) {
	const clean, want = "shop_name,price,day,ok\nTromsø,1234.5,2024-01-31,true\n", "(Tromsø, 1234.500, 2024-01-31, TRUE)"
	wide := "\xFF\xFE"
	for _, c := range clean {
		wide += string([]byte{byte(c), 0})
	}
	check(t, sales, CSV, []example{
		{"", clean, want}, {"", "\uFEFF" + clean, want}, {"", wide, want}, {"charset=utf-16le", wide[2:], want},
		{"", "Price\nExported,today\n\n" + clean + ",,,\n\x1A", want},
		{"", "Shop Name;PRICE;Day;OK;\r\n\r\nTromsø;1.234,5;31.01.2024;WAHR;\r\n", want},
		{"", "sep=:\rok:day:price:shop_name\rY:1/31/2024:1 234,5:\"Tromsø\"", want},
		{"", "shop_name\tprice\tday\tok\nTromsø\t1,234.5\t31-Jan-2024\t1", want},
		{"", "shop_name, price, day, ok\n Tromsø, 1.2345E3, \"January 31, 2024\", yes", want},
		{"charset=windows-1252", "shop_name|price|day|ok\nTroms\xF8|1'234.5|20240131|T", want},
		{"header=none", "Tromsø,1234.5,2024/01/31,on", want},
		{"", clean + clean, want + " " + want},
		{"", strings.Repeat(strings.ReplaceAll(clean, ",", ", "), 2), want + " " + want},
	})
}

func TestAmbiguousCSV(t *testing.T) {
	check(t, table(column("n", row.DoubleType), column("at", timestampType)), CSV, []example{
		{"", "at\n03/04/2024", "!line 2: field at: \"03/04/2024\" may mean 2024-04-03 or 2024-03-04; say which with ?date_order=dmy"},
		{"date_order=mdy", "at\n03/04/2024 12:05 AM", "(NULL, 2024-03-04 00:05:00.000)"},
		{"date_order=mdy", "at\n31/01/2024", "!not a valid TIMESTAMP"},
		{"", "at\n03/04/2024\n13/04/2024 1:30:00 pm", "(NULL, 2024-04-03 00:00:00.000) (NULL, 2024-04-13 13:30:00.000)"},
		{"", "at\n03/04/2024\n13/04/2024\n04/13/2024", "!date_order"},
		{"", "at\n03/04/24", "!not a valid TIMESTAMP"},
		{"", "n,at\n1.234,", "(1.234, NULL)"},
		{"", "n;at\n1.234;", "!?decimal=comma"},
		{"", "n,at\n\"1,234\",", "!?decimal=point"},
		{"", "n;at\n1.234;\n0,125;N/A", "(1234.0, NULL) (0.125, NULL)"},
		{"", "n\n1.5-\n(2)", "(-1.5, NULL) (-2.0, NULL)"},
		{"decimal=comma", "n;at\n1,234;", "(1.234, NULL)"},
		{"decimal=comma", "n;at\n1.5;", "!not a number under"},
	})
}

func TestBadCSV(t *testing.T) {
	list := row.Type{Kind: row.KindArray, Elem: &row.IntType}
	check(t, table(column("a", row.StringType), column("b", list)), CSV, []example{
		{"skip", "a,b,c\n\"x\n\"\"y\",1;2,\nshort\nz,1;q,\n\"q\"q,,\n,,1", "(x\n\"y, [1, 2]) (, NULL) rejected:4: rejected:5:b[2] rejected:6: ignored:c"},
		{"skip", "a,b\n\"x,1\ny,2\n", "!line 2: a quote is opened but never closed"},
		{"", "x,1\ny,2", "!no header"},
		{"", "a,b,b\n", "!twice"},
		{"", "a,b\nx,1,2", "!cells number 3"},
		{"", "a,b\n\xF8,1", "!line 2: field a: the text is not valid UTF-8"},
		{"", "\xFF\xFEa\x00\n\x00\x00\xD8\n\x00", "!line 2: field a: the text is not valid"},
		{"", "PK\x03\x04", "!save it as CSV"},
	})
}

package decode_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

func rowOf(fields ...row.Column) row.Type { return row.Type{Kind: row.KindRow, Fields: fields} }

func TestNumbersAsTimes(t *testing.T) {
	const advice = "give the epoch-unit, which is s, ms, us, ns or d, as in ?epoch_unit=ms"
	fine, clock := row.Type{Kind: row.KindTimestamp, Precision: 9}, row.Type{Kind: row.KindTime, Precision: 3}
	for _, c := range []struct {
		typ                  row.Type
		unit, number, wanted string
	}{
		{timestampType, "auto", "1735689600", "2025-01-01 00:00:00.000"},
		{timestampType, "auto", "1735689600.5", "2025-01-01 00:00:00.500"},
		{timestampType, "auto", "1.7356896001E9", "2025-01-01 00:00:00.100"},
		{timestampType, "auto", "1735689600123.9", "2025-01-01 00:00:00.123"},
		{row.Type{Kind: row.KindTimestamp}, "auto", "1735689600999", "2025-01-01 00:00:00"},
		{fine, "auto", "1735689600123456", "2025-01-01 00:00:00.123456000"},
		{fine, "auto", "1735689600123456789", "2025-01-01 00:00:00.123456789"},
		{timestampType, "auto", "126230400", "1974-01-01 00:00:00.000"},
		{timestampType, "auto", "7258118400000", "2200-01-01 00:00:00.000"},
		{timestampType, "auto", "126230399", "!" + advice},
		{timestampType, "auto", "7258118401", "!" + advice},
		{timestampType, "auto", "99999999999", "!" + advice},
		{timestampType, "auto", "45376.5", "!" + advice},
		{timestampType, "auto", "0", "!" + advice},
		{timestampType, "auto", "-1735689600", "!" + advice},
		{timestampType, "auto", "1e400", "!" + advice},
		{timestampType, "ms", "1735689600", "1970-01-21 02:08:09.600"},
		{timestampType, "ms", "0", "1970-01-01 00:00:00.000"},
		{timestampType, "seconds", "-1.25", "1969-12-31 23:59:58.750"},
		{timestampType, "s", "1735689600123", "!outside the years 0 to 9999, as seconds"},
		{timestampType, "d", "1.5", "1970-01-02 12:00:00.000"},
		{row.DateType, "auto", "1735689600", "2025-01-01"},
		{row.DateType, "auto", "1735775999999999", "2025-01-01"},
		{row.DateType, "auto", "19753", "!" + advice},
		{row.DateType, "d", "19753", "2024-01-31"},
		{row.DateType, "ms", "19753", "!looks like a count of days"},
		{row.DateType, "s", "-86400", "1969-12-31"},
		{row.DateType, "ms", "-315619199000", "1960-01-01"},
		{clock, "auto", "30600000", "!" + advice},
		{clock, "auto", "1735689600", "!" + advice},
		{clock, "us", "30600123456", "08:30:00.123"},
		{clock, "s", "86400", "!not within a day"},
	} {
		in := func(wrapping string) string {
			if strings.HasPrefix(c.wanted, "!") {
				return c.wanted
			}
			return fmt.Sprintf(wrapping, c.wanted)
		}
		settings, flat := "epoch_unit="+c.unit, table(column("at", c.typ))
		padding := strings.Repeat(" ", decode.QuickRoom) // so that the quick path is tried
		check(t, flat, JSON, []example{
			{settings, `{"at":` + c.number + `}` + padding, in("(%s)")}, {settings, `{"at":"` + c.number + `"}`, in("(%s)")},
		})
		check(t, flat, CSV, []example{{settings, "at\n" + c.number, in("(%s)")}})
		check(t, table(column("r", rowOf(flat.Columns...))), JSON, []example{{settings, `{"r":{"at":` + c.number + `}}`, in("((%s))")}})
	}
	check(t, table(column("at", timestampType), column("n", row.IntType)), CSV, []example{
		{"", "at;n\n1735689600,5;1\n1,735,689,600;2", "(2025-01-01 00:00:00.500, 1) (2025-01-01 00:00:00.000, 2)"},
		{"epoch_unit=ms", "at,n\n20240131,1", "(2024-01-31 00:00:00.000, 1)"},
		{"", "at,n\n1.73569E+12,1", "!a spreadsheet has rounded"},
	})
}

func TestTwelveDigitsThatSpellATimeNeedAUnit(t *testing.T) {
	const twoReadings = "!may mean 2024-01-31 08:30 or milliseconds since 1970; write the first in that way, or give the epoch-unit"
	for typ, asMillis := range map[*row.Type]string{&timestampType: "(1976-05-31 14:35:10.830)", &row.DateType: "(1976-05-31)"} {
		schema, padding := table(column("at", *typ)), strings.Repeat(" ", decode.QuickRoom)
		check(t, schema, JSON, []example{
			{"", `{"at":"202401310830"}` + padding, twoReadings},
			{"", `{"at":202401310830}` + padding, asMillis},
			{"", `{"at":202401310830}`, asMillis},
			{"epoch_unit=ms", `{"at":"202401310830"}`, asMillis},
		})
		check(t, schema, CSV, []example{{"", "at\n202401310830\n" + padding, twoReadings}, {"epoch_unit=ms", "at\n202401310830", asMillis}})
	}
	check(t, table(column("at", timestampType)), JSON, []example{
		{"", `{"at":"202401310860"}`, "(1976-05-31 14:35:10.860)"},
		{"", `{"at":"946612011230"}`, "(1999-12-31 03:46:51.230)"},
	})
}

func TestEveryPlausibleTimeIsReadInEveryUnit(t *testing.T) {
	random, schema := rand.New(rand.NewPCG(1, 2)), table(column("at", timestampType))
	from, to := time.Date(1974, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	for range 300 {
		at := time.UnixMilli(from + random.Int64N(to-from)).UTC()
		seconds := fmt.Sprintf("%d.%03d", at.Unix(), at.UnixMilli()%1000)
		for _, number := range []any{seconds, at.UnixMilli(), at.UnixMicro(), at.UnixNano()} {
			check(t, schema, JSON, []example{{"", fmt.Sprintf(`{"at":%v}%50s`, number, ""), at.Format("(2006-01-02 15:04:05.000)")}})
		}
	}
}

func TestAnExactNameWins(t *testing.T) {
	schema := table(column("user_id", row.IntType), column("t", row.IntType), column("_ref", row.IntType))
	examples := []example{
		{"", `{"userId":"x","user_id":1}`, "(1, NULL, NULL)"},
		{"", `{"user_id":1,"userId":"x"}`, "(1, NULL, NULL)"},
		{"", `{"userId":{"a":[1]},"t":2,"user_id":1}`, "(1, 2, NULL)"},
		{"", `{"userId":2,"user_id":null}`, "(NULL, NULL, NULL)"},
		{"", `{"user_id":null,"userId":2}`, "(NULL, NULL, NULL)"},
		{"", `{"t":null,"userId":2,"_Ref":3}`, "(2, NULL, 3)"},
		{"", `{"userId":"x","t":1}`, "!user_id: \"x\" is not a number"},
		{"", `{"userId":"x","user_id":}`, "!invalid JSON"},
	}
	check(t, schema, JSON, append(examples,
		example{"", `{"T":5,"_user_id":6,"ref":7,"__ref":8,"t":1}`, "(NULL, 1, NULL) ignored:T ignored:_user_id ignored:ref ignored:__ref"}))
	for i, e := range examples {
		examples[i].body = `{"r":` + e.body + `}`
		if e.want[0] != '!' {
			examples[i].want = "(" + e.want + ")"
		}
	}
	check(t, table(column("r", rowOf(schema.Columns...))), JSON, examples)
	check(t, schema, CSV, []example{
		{"", "User ID,user_id,T,ref\nx,1,2,3", "(1, NULL, NULL) ignored:User ID ignored:T ignored:ref"},
		{"", "_user_id, userId, user_id, t\nx, y, 1, 2", "(1, 2, NULL) ignored:_user_id ignored:userId"},
	})
}

func TestAFileWhoseHeaderNearlyMatchesIsNotReadByPosition(t *testing.T) {
	d := decode.NewDecoder(table(column("x", row.StringType), column("y", row.StringType)))
	_, err := d.Stream(strings.NewReader("X,Y\na,b\n"), decode.Settings{NewParser: CSV}, func(*row.Batch) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "nearly the columns' names") {
		t.Errorf("error = %v", err)
	}
}

func TestHalfAnEmojiIsAReplacementCharacter(t *testing.T) {
	schema := table(column("note", row.StringType), column("n", row.IntType))
	check(t, schema, JSON, []example{
		{"", `{"note":"a\ud83c"}{"note":"\udf89b"}{"note":"\ud83c\ud83c\udf89\ud83c\n"}`, "(a\uFFFD, NULL) (\uFFFDb, NULL) (\uFFFD🎉\uFFFD\n, NULL)"},
		{"", `{"n":1,"x":["\ud83c"],"\ud83c":2}`, "(NULL, 1) ignored:x ignored:\uFFFD"},
		{"", "{\"note\":\"a\xF0\x9F\x8E\"}{\"note\":[\"\xF0\x9F…🎉\"]}", "(a\uFFFD, NULL) ([\"\uFFFD…🎉\"], NULL)"},
		{"", "{\"note\":\"caf\xE9\"}", "!?charset="},
	})
	check(t, schema, CSV, []example{{"", "note,n\na\xF0\x9F\x8E,1", "(a\uFFFD, 1)"}})
}

func TestAnEmptyCollectionMayHaveEitherBrackets(t *testing.T) {
	check(t, nestedSchema, JSON, []example{
		{"", `{"m":[],"bag":[ ],"items":{}}`, "([], {}, {})"},
		{"", `{"items":[[]]}`, "!field items[1].sku: a value is required"},
		{"", `{"m":[true]}`, "!an array cannot be read as MAP"},
	})
	schema := table(column("r", rowOf(column("a", row.IntType), column("b", row.StringType))))
	check(t, schema, JSON, []example{{"", `{"r":[]}`, "((NULL, NULL))"}})
	check(t, schema, CSV, []example{{"", "r\n[]", "((NULL, NULL))"}})
}

func TestABadValueCanBeNull(t *testing.T) {
	check(t, nestedSchema, JSON, []example{
		{"lenient", `{"items":[{"sku":"a","sizes":[1,"x",[2],3]},{"sizes":[1]},7],"m":{"1":"no?","2":true},"bag":5}`,
			"([(a, [1, NULL, NULL, 3]), NULL, NULL], {1=NULL, 2=TRUE}, NULL)"},
		{"lenient", `{"m":{"1":true,"x":true},"bag":{"a":1}}`, "(NULL, NULL, {a=1})"},
		{"lenient", `{"m":[tru]}`, "!invalid JSON"},
	})
	schema := table(column("id", row.IntType), column("at", timestampType), column("ns", row.Type{Kind: row.KindArray, Elem: &row.IntType}))
	schema.Key = []int{0}
	check(t, schema, JSON, []example{{"lenient&skip", "{\"id\":1,\"at\":\"soon\"}\n{\"id\":\"x\"}\n{\"id\":", "(1, NULL, NULL) rejected:2:id rejected:3:"}})
	check(t, schema, CSV, []example{{"lenient&skip", "id,at,ns\n1,soon,1;x\n2\nx,,\n4,,,more\n5,\xFF,",
		"(1, NULL, [1, NULL]) (2, NULL, NULL) rejected:4:id rejected:5: rejected:6:at"}})
}

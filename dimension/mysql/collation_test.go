package mysql

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

var alphabet = []rune("aAbeEsSßäÄéåæøiIıİlL·  \t\x00\u00a0\u00ad\u0301\u0306?€иИйеёσςΣ中한かガเก😀😁𝐀\ufdfa\U00020000")

// similarTexts returns families of texts that differ in case, normal form, padding or one character.
func similarTexts(random *rand.Rand, families int) (texts []string) {
	pick := func() rune {
		if r := random.Int32N(0x20000 >> random.IntN(11)); random.IntN(3) == 0 && !unicode.Is(unicode.Cs, r) {
			return r
		}
		return alphabet[random.IntN(len(alphabet))]
	}
	for range families {
		runes := make([]rune, 1+random.IntN(3))
		for i := range runes {
			runes[i] = pick()
		}
		text := string(runes)
		texts = append(texts, text, strings.ToUpper(text), norm.NFD.String(text), norm.NFKC.String(text),
			text+" ", text+string(pick()), string(runes[1:]))
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// checkAgainstServer stores texts in a column, and compares the server's join with one on keys.
func checkAgainstServer(t *testing.T, db *testservices.Database, name string, texts []string) *row.Collation {
	var values []string
	for i, text := range texts {
		values = append(values, fmt.Sprintf("(%d, _utf8mb4 x'%x')", i, text))
	}
	charset, _, _ := strings.Cut(name, "_")
	db.Exec(t, fmt.Sprintf(`CREATE TABLE %[1]s (id INT, sent VARCHAR(99) COLLATE utf8mb4_bin, k VARCHAR(99) COLLATE %[1]s);
		INSERT INTO %[1]s (id, sent) VALUES %[2]s; UPDATE IGNORE %[1]s SET k = CONVERT(sent USING %[3]s)`, name, strings.Join(values, ","), charset))
	learnt := describe(t, open(t, db, with{"table-name": name}, row.Column{Name: "k", Type: row.StringType})).Columns[0].Type.Collation
	stored, err := json.Marshal(learnt)
	collation := &row.Collation{}
	if err != nil || json.Unmarshal(stored, collation) != nil || len(stored) > 64<<10 {
		t.Fatalf("%s is %d bytes as JSON, %v", name, len(stored), err)
	}
	if collation.Check() != nil {
		return collation
	}
	conn, err := db.DB().Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// Written with IF so that the server compares each pair, and does not hash them.
	held := "(SELECT * FROM " + name + " WHERE HEX(CONVERT(k USING utf8mb4)) = HEX(sent) LIMIT 1000000)"
	records, err := queryText(t.Context(), conn, "SELECT a.id, b.id FROM "+held+" a, "+held+" b WHERE IF(a.k = b.k, a.id < b.id, 0)")
	if err != nil {
		t.Fatal(err)
	}
	equal, keys := map[string]bool{}, make([]string, len(texts))
	for _, record := range records {
		equal[record[0]+" "+record[1]] = true
	}
	matched := 0
	for j, text := range texts {
		keys[j] = string(collation.AppendKey(nil, text))
		for i := range j {
			if keys[i] == keys[j] {
				matched++
				if !equal[fmt.Sprint(i, j)] {
					t.Fatalf("%s: %+q and %+q have one key, but differ on the server", name, texts[i], text)
				}
			}
		}
	}
	if matched != len(equal) {
		t.Errorf("%s: %d pairs have one key, but the server finds %d equal", name, matched, len(equal))
	}
	return collation
}

func TestKeysAgreeWithTheServersEquality(t *testing.T) {
	t.Parallel()
	common := []string{
		"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin", "utf8mb3_general_ci",
		"utf8mb3_bin", "latin1_swedish_ci", "latin1_german2_ci", "ascii_general_ci", "gbk_chinese_ci",
	}
	own := map[string][]string{
		"mysql":   {"utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin"},
		"mariadb": {"utf8mb4_uca1400_ai_ci", "utf8mb4_general_nopad_ci"},
	}
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		for seed, name := range slices.Concat(common, own[db.Flavor]) {
			texts := similarTexts(rand.New(rand.NewPCG(1, uint64(seed))), 80)
			if err := checkAgainstServer(t, db, name, texts).Check(); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestACollationWithItsOwnContractionsLoadsButIsRefusedForJoins(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE towns (name VARCHAR(9) COLLATE utf8mb4_czech_ci); INSERT INTO towns VALUES ('Cheb')")
		d := open(t, db, with{"table-name": "towns"})
		schema := describe(t, d)
		wantRows(t, d, schema, `"Cheb"`)
		if err := schema.Columns[0].Type.Collation.Check(); err == nil || !strings.Contains(err.Error(), "utf8mb4_czech_ci") {
			t.Errorf("Check() = %v", err)
		}
	})
}

package mysql

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/joinery/joinery/dimension/mysql/internal/collation"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

// To add a collation, make an empty file of its name in internal/collation/known, and run the test with -update.
var updateCollations = flag.Bool("update", false, "write the known collations again, as the servers have them")

func TestKnownCollationsAreTheServers(t *testing.T) {
	mysql, mariaDB := testservices.MySQL(t), testservices.MariaDB(t)
	for _, name := range collation.KnownNames() {
		db := mysql
		if strings.Contains(name, "_uca1400_") {
			db = mariaDB
		}
		db.Exec(t, "CREATE TABLE "+name+" (k VARCHAR(9) COLLATE "+name+")")
		learnt := describe(t, open(t, db, with{"table-name": name}, row.Column{Name: "k", Type: row.StringType})).Columns[0].Type.Collation
		if err := learnt.Check(); err != nil {
			t.Error(err)
			continue
		}
		if *updateCollations {
			stored, _ := learnt.MarshalJSON()
			if err := os.WriteFile("internal/collation/known/"+name+".json", append(stored, '\n'), 0o644); err != nil {
				t.Fatal(err)
			}
			continue
		}
		known, err := KnownCollation(name)
		if err != nil || known.Name != learnt.Name {
			t.Fatalf("%s is %v, %v", name, known, err)
		}
		var got, want []byte
		for r := range rune(unicode.MaxRune + 1) {
			text := "l" + string(r) + " " // which meets a contraction, and the padding
			got, want = known.AppendKey(got[:0], text), learnt.AppendKey(want[:0], text)
			if !bytes.Equal(got, want) {
				t.Fatalf("%s weighs %+q as %x, and the server as %x", name, text, got, want)
			}
		}
	}
}

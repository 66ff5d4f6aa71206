package migrations_test

import (
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/migrations"
)

func TestMain(m *testing.M) { testservices.Main(m) }

func TestApplyAndRollBack(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		provider, err := goose.NewProvider(goose.DialectMySQL, db.DB(), migrations.FS)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := provider.Up(t.Context()); err != nil {
			t.Fatal(err)
		}
		var user string
		err = db.DB().QueryRow("SELECT CONCAT_WS(' ', user_name, age, city) FROM users WHERE id = 1").Scan(&user)
		if err != nil || user != "Ann 34 Oslo" {
			t.Errorf("got %q, %v", user, err)
		}
		if _, err := provider.DownTo(t.Context(), 0); err != nil {
			t.Fatal(err)
		}
	})
}

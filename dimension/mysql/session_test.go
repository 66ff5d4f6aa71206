package mysql

import (
	"errors"
	"fmt"
	"testing"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
)

func TestGroupConcatIsNeverCutShort(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE parts (id INT PRIMARY KEY, size INT); INSERT INTO parts VALUES (1, 600000), (2, 600000), (3, 600000)")
		d := open(t, db, with{"query": "SELECT LENGTH(GROUP_CONCAT(REPEAT('x', size) ORDER BY id)) AS n FROM parts"})
		schema := describe(t, d)
		wantRows(t, d, schema, "1800002")

		// MariaDB cuts the result at max_allowed_packet, and past that any server's REPEAT gives NULL.
		db.Exec(t, "UPDATE parts SET size = IF(id = 1, 1, 100000000)")
		_, err := scanRows(t, d, schema)
		wantProblem(t, err, problem.SourceFailed, "max_allowed_packet")
		if db.Flavor == "mariadb" {
			db.Exec(t, "UPDATE parts SET size = 6000000")
			_, err = scanRows(t, d, schema)
			wantProblem(t, err, problem.SourceFailed, "cut by GROUP_CONCAT")
		}
		db.Exec(t, "UPDATE parts SET size = 1")
		wantRows(t, d, schema, "5")
	})
}

func TestAURLSetsSessionVariables(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		d := open(t, db, with{
			"url":   db.URL() + "?sessionVariables=sql_mode='PIPES_AS_CONCAT,PAD_CHAR_TO_FULL_LENGTH',@tenant=7,time_zone='-08:00'",
			"query": "SELECT @@sql_mode || '' AS mode, @tenant AS tenant, @@time_zone AS zone",
		})
		wantRows(t, d, describe(t, d), `"PIPES_AS_CONCAT",7,"+00:00"`)
	})
}

func TestAFullAccountIsAnOutage(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, fmt.Sprintf("ALTER USER %s WITH MAX_USER_CONNECTIONS 1", db.Reader.Username))
		describe(t, open(t, db, with{"query": "SELECT 1 AS one"}))
		_, err := open(t, db, with{"query": "SELECT 1 AS one", "url": db.URL() + "?connectTimeout=9000"}).Describe(t.Context())
		wantProblem(t, err, problem.SourceFailed, "is unavailable", "max_user_connections")
		if !errors.Is(err, dimension.ErrUnreachable) {
			t.Errorf("a copy in Redis could not stand in after %v", err)
		}
	})
}

package mysql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

// Deletes and changes of key cascade from clubs through teams to members. A coach's delete sets NULL, and a boss's cascades.
const fedClubs = `CREATE TABLE clubs (note INT, id INT PRIMARY KEY); CREATE TABLE coaches (id INT PRIMARY KEY);
	CREATE TABLE teams (club INT, n INT, PRIMARY KEY (club, n), FOREIGN KEY (club) REFERENCES clubs (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE members (id INT PRIMARY KEY, club INT, team INT, coach INT, boss INT,
		FOREIGN KEY (club, team) REFERENCES teams (club, n) ON DELETE CASCADE ON UPDATE CASCADE,
		FOREIGN KEY (coach) REFERENCES coaches (id) ON DELETE SET NULL ON UPDATE SET NULL,
		FOREIGN KEY (boss) REFERENCES members (id) ON DELETE CASCADE);
	INSERT INTO clubs (id) VALUES (1), (2), (3); INSERT INTO coaches VALUES (1), (2); INSERT INTO teams VALUES (1, 1), (2, 1), (3, 1);
	INSERT INTO members VALUES (1, 1, 1, NULL, NULL), (2, 2, 1, 1, NULL), (3, 2, 1, 2, 2), (4, 3, 1, NULL, NULL)`

func TestCDCFollowsCascades(t *testing.T) {
	t.Parallel()
	for name, grant := range map[string]string{
		"all tables": "", "only the child": "SELECT", "only its columns": "SELECT (id, club, team, coach, boss)",
	} {
		t.Run(name, func(t *testing.T) {
			eachCDCEngine(t, fedClubs, func(e *cdcEngine) {
				if grant != "" {
					e.change(fmt.Sprintf("REVOKE SELECT ON %s.* FROM %s; GRANT %s ON members TO %[2]s", e.db.Name, e.db.Reader.Username, grant))
				}
				e.followBoth("members")
				for _, step := range [][2]string{
					{"DO 0", "1,1,1,null,null 2,2,1,1,null 3,2,1,2,2 4,3,1,null,null"},
					{"DELETE FROM clubs WHERE id = 1", "2,2,1,1,null 3,2,1,2,2 4,3,1,null,null"},
					{"UPDATE clubs SET id = 7 WHERE id = 2", "2,7,1,1,null 3,7,1,2,2 4,3,1,null,null"},
					{"DELETE FROM coaches WHERE id = 1", "2,7,1,null,null 3,7,1,2,2 4,3,1,null,null"},
					{"INSERT INTO coaches VALUES (2) ON DUPLICATE KEY UPDATE id = 5", "2,7,1,null,null 3,7,1,null,2 4,3,1,null,null"},
					{"DELETE FROM members WHERE id = 2", "4,3,1,null,null"},
				} {
					e.change(step[0])
					e.awaitBoth("members", strings.Fields(step[1])...)
				}
				// MySQL 9.6 does not cascade the delete within a REPLACE, so each server's own rows are the answer.
				e.change("REPLACE INTO clubs VALUES (1, 3)")
				scanned := open(e.t, e.db, with{"table-name": "members"})
				want, err := scanRows(e.t, scanned, describe(e.t, scanned))
				e.must(err)
				e.awaitBoth("members", want...)
			})
		})
	}
}

func TestCDCFollowsForeignKeysAddedLater(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE kids (id INT PRIMARY KEY, up INT); INSERT INTO kids VALUES (1, 1), (2, 2), (3, 3)", func(e *cdcEngine) {
		other := e.db.Name + "_other"
		e.change(fmt.Sprintf("CREATE DATABASE %s; GRANT SELECT ON %[1]s.* TO %s; CREATE TABLE %[1]s.up (id INT PRIMARY KEY) SELECT id FROM kids; "+
			"CREATE TABLE %[1]s.top (id INT PRIMARY KEY) SELECT id FROM kids", other, e.db.Reader.Username))
		defer e.change("DROP TABLE kids; DROP DATABASE " + other)
		e.followBoth("kids")
		alter := func(statement string) {
			e.change(statement)
			e.awaitCurrent()
		}
		alter("ALTER TABLE kids ADD FOREIGN KEY (up) REFERENCES " + other + ".up (id) ON DELETE CASCADE")
		e.awaitBoth("kids", "1,1", "2,2", "3,3")
		e.change("DELETE FROM " + other + ".up WHERE id = 1")
		e.awaitBoth("kids", "2,2", "3,3")
		alter(fmt.Sprintf("ALTER TABLE %s.up ADD FOREIGN KEY (id) REFERENCES %[1]s.top (id) ON DELETE CASCADE", other))
		alter(fmt.Sprintf("RENAME TABLE %s.top TO %[1]s.summit", other))
		e.change("DELETE FROM " + other + ".summit WHERE id = 2")
		e.awaitBoth("kids", "3,3")

		e.must(e.Close())
		e.change("DELETE FROM " + other + ".summit")
		e.start()
		e.awaitBoth("kids")
	})
}

func TestCDCDoesNotRescanForChangesThatCannotCascade(t *testing.T) {
	eachCDCEngine(t, fedClubs, func(e *cdcEngine) {
		e.follow("teams")
		e.changeUnlogged("INSERT INTO teams VALUES (1, 9)")
		e.change("UPDATE clubs SET note = 1; INSERT INTO clubs VALUES (0, 4); DELETE FROM members; DELETE FROM coaches")
		e.change("XA START 'y'; INSERT INTO coaches VALUES (7); XA END 'y'; XA PREPARE 'y'; XA COMMIT 'y'; CREATE TABLE copy SELECT * FROM coaches")
		e.change("DELETE FROM teams WHERE club = 3")
		e.awaitRows("teams", "1,1", "2,1")
	})
}

func TestCDCNeedsNoRescanWhereCascadesAreLogged(t *testing.T) {
	e := newCDCEngine(t, testservices.MySQL9(t), fedClubs)
	e.follow("teams")
	e.changeUnlogged("INSERT INTO teams VALUES (3, 9)")
	e.change("DELETE FROM clubs WHERE id = 1; UPDATE clubs SET id = 7 WHERE id = 2")
	e.awaitRows("teams", "3,1", "7,1")
}

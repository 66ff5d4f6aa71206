package cdc

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// definition is what decides how a table's changes appear in the binlog, as far as the account may see it.
type definition struct {
	columns     []string // in lower case
	foreignKeys []foreignKey
	// hidden says that it may have other foreign keys, and versioned that it may be system-versioned.
	hidden, versioned bool
}

// foreignKey has its columns in lower case, or anyColumn if they are not known.
type foreignKey struct {
	parent              tableName
	columns, referenced []string
	onDelete, onUpdate  string
}

// unloggedEngines show rows that are kept in other tables, files or servers.
var unloggedEngines = []string{"MRG_MYISAM", "FEDERATED", "SPIDER", "CONNECT", "SPHINX", "OQGRAPH", "PERFORMANCE_SCHEMA"}

// checkLogged refuses a table whose rows change without the binlog naming it.
func checkLogged(ctx context.Context, conn *mysqlconn.Conn, t *table.Source) (versioned bool, err error) {
	const advice = "which the binlog says nothing of; use 'connector' = 'jdbc'"
	status, err := table.ReadStatus(ctx, conn, t.Database, t.Name)
	switch {
	case strings.Contains(status.Type, "VIEW"):
		return false, problem.New(problem.BadSQL, "%s is a view, %s", t.Label, advice)
	case slices.Contains(unloggedEngines, strings.ToUpper(status.Engine)):
		return false, problem.New(problem.BadSQL, "%s has the engine %s, and so rows that are kept elsewhere, %s", t.Label, status.Engine, advice)
	}
	return status.Type == table.SystemVersioned, err
}

// readDefinition prefers SHOW CREATE TABLE, since MariaDB's information_schema hides a foreign key's rules from a reader.
func readDefinition(ctx context.Context, conn *mysqlconn.Conn, name tableName) (*definition, error) {
	from := row.QuoteName(name[0]) + "." + row.QuoteName(name[1])
	created, err := conn.Query(ctx, "SHOW CREATE TABLE "+from)
	switch mysqlconn.Code(err) {
	case mysqlconn.CodeUnknownTable, mysqlconn.CodeUnknownDatabase:
		return &definition{}, nil
	case mysqlconn.CodeTableDenied, mysqlconn.CodeDatabaseDenied:
		return readRestricted(ctx, conn, name)
	}
	if err != nil {
		return nil, err
	}
	found := &definition{foreignKeys: parseForeignKeys(name[0], created[0][1])}
	columns, err := conn.Query(ctx, "SHOW COLUMNS FROM "+from)
	if err != nil && mysqlconn.Code(err) != mysqlconn.CodeTableDenied {
		return nil, err
	}
	for _, column := range columns {
		found.columns = append(found.columns, strings.ToLower(column[0]))
	}
	status, err := table.ReadStatus(ctx, conn, name[0], name[1])
	found.versioned = status.Type == table.SystemVersioned
	return found, err
}

// readRestricted is for a table on which the account has no grant, or has one on some columns only.
// In the second case, MySQL still lists its foreign keys, though not their columns.
func readRestricted(ctx context.Context, conn *mysqlconn.Conn, name tableName) (*definition, error) {
	version, err := conn.Query(ctx, "SELECT @@version")
	if err != nil {
		return nil, err
	}
	if isMariaDB(version[0][0]) {
		return &definition{hidden: true, versioned: true}, nil
	}
	status, err := table.ReadStatus(ctx, conn, name[0], name[1])
	if err != nil || status.Type == "" {
		return &definition{hidden: true}, err
	}
	records, err := conn.Query(ctx, "SELECT UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, DELETE_RULE, UPDATE_RULE "+
		"FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = ? AND TABLE_NAME = ?", name[0], name[1])
	found, unknown := &definition{}, []string{anyColumn}
	for _, record := range records {
		found.foreignKeys = append(found.foreignKeys, foreignKey{tableName{record[0], record[1]}, unknown, unknown, record[2], record[3]})
	}
	return found, err
}

// The server quotes names with double quotes under ANSI_QUOTES.
const (
	quotedName  = "(?:`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\")"
	quotedNames = `\(((?:` + quotedName + `,? ?)+)\)`
	keyAction   = `(CASCADE|SET NULL|SET DEFAULT|RESTRICT|NO ACTION)`
)

var (
	quotedNamePattern = regexp.MustCompile(quotedName)
	foreignKeyPattern = regexp.MustCompile(`FOREIGN KEY ` + quotedNames + ` REFERENCES ((?:` + quotedName + `\.?)+) ?` + quotedNames +
		`(?: ON DELETE ` + keyAction + `)?(?: ON UPDATE ` + keyAction + `)?`)
)

// parseForeignKeys reads the server's own spelling of a CREATE TABLE in a database.
func parseForeignKeys(database, statement string) (keys []foreignKey) {
	for _, match := range foreignKeyPattern.FindAllStringSubmatch(statement, -1) {
		parent := append([]string{database}, splitNames(match[2])...)
		keys = append(keys, foreignKey{
			parent:  tableName(parent[len(parent)-2:]),
			columns: splitNames(strings.ToLower(match[1])), referenced: splitNames(strings.ToLower(match[3])),
			onDelete: match[4], onUpdate: match[5],
		})
	}
	return keys
}

func splitNames(text string) (names []string) {
	for _, quoted := range quotedNamePattern.FindAllString(text, -1) {
		quote := quoted[:1]
		names = append(names, strings.ReplaceAll(quoted[1:len(quoted)-1], quote+quote, quote))
	}
	return names
}

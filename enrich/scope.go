package enrich

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

const (
	defaultCatalog  = "default_catalog"
	defaultDatabase = "default_database"
)

// A scope is the current database, which completes names. Objects share one namespace, under the shortest name that
// finds them from the default database: t, db.t or catalog.db.t. The zero scope is that database.
type scope struct {
	Catalog  string `json:"catalog,omitempty"`
	Database string `json:"database,omitempty"`
}

func newScope(catalog, database string) scope {
	switch {
	case !strings.EqualFold(catalog, defaultCatalog):
		return scope{catalog, database}
	case !strings.EqualFold(database, defaultDatabase):
		return scope{Database: database}
	}
	return scope{}
}

func (s scope) catalog() string  { return cmp.Or(s.Catalog, defaultCatalog) }
func (s scope) database() string { return cmp.Or(s.Database, defaultDatabase) }
func (s scope) String() string   { return s.catalog() + "." + s.database() }

// prefix is what the names of its objects start with.
func (s scope) prefix() []string {
	return slices.DeleteFunc([]string{s.Catalog, s.Database}, func(part string) bool { return part == "" })
}

// at returns the database that a name of one or two parts stands for.
func (s scope) at(parts []string) scope {
	if len(parts) == 1 {
		return newScope(s.catalog(), parts[0])
	}
	return newScope(parts[0], strings.Join(parts[1:], "."))
}

func (s scope) qualify(name sql.ObjectName) sql.ObjectName {
	last := len(name.Parts) - 1
	if last > 0 {
		s = s.at(name.Parts[:last])
	} else if strings.EqualFold(name.Parts[0], failuresName) {
		return name
	}
	return sql.ObjectName{Pos: name.Pos, Parts: append(s.prefix(), name.Parts[last])}
}

// finding returns find for the names as a query writes them.
func (s scope) finding(find func(sql.ObjectName) (*relation, error)) func(sql.ObjectName) (*relation, error) {
	return func(name sql.ObjectName) (*relation, error) { return find(s.qualify(name)) }
}

// qualifyStatement completes the names that a statement has outside its queries.
func (s scope) qualifyStatement(statement sql.Statement) {
	switch t := statement.(type) {
	case *sql.CreateTable:
		t.Name = s.qualify(t.Name)
		if t.Like != nil {
			t.Like.Table = s.qualify(t.Like.Table)
		}
	case *sql.CreateView:
		t.Name = s.qualify(t.Name)
	case *sql.Insert:
		t.Table = s.qualify(t.Table)
	case *sql.StatementSet:
		for _, insert := range t.Inserts {
			s.qualifyStatement(insert)
		}
	case *sql.Explain:
		s.qualifyStatement(t.Statement)
	case *sql.Describe:
		t.Name = s.qualify(t.Name)
	case *sql.Alter:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	case *sql.Drop:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	case *sql.ShowCreate:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	case *sql.CreateNamespace:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	}
}

// qualifyObject leaves monitors and catalogs as they are, since they are in no database.
func (s scope) qualifyObject(kind sql.ObjectKind, name sql.ObjectName) sql.ObjectName {
	switch kind {
	case sql.KindTable, sql.KindView:
		return s.qualify(name)
	case sql.KindDatabase:
		in := s.at(name.Parts)
		name.Parts = []string{in.catalog(), in.database()}
	}
	return name
}

// local returns an object's name within the database, and whether it is there.
func (s scope) local(name string) (string, bool) {
	prefix := strings.Join(append(s.prefix(), ""), ".")
	if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return name, false
	}
	return name[len(prefix):], true
}

// localNames keeps the names that are in the database. The default one lists them all.
func (s scope) localNames(names []string) (kept []string) {
	for _, name := range names {
		if local, inside := s.local(name); inside {
			kept = append(kept, local)
		}
	}
	return kept
}

// statement returns the USE that chooses the database, if one is needed.
func (s scope) statement() string {
	if s == (scope{}) {
		return ""
	}
	return "USE " + row.QuoteName(s.catalog()) + "." + row.QuoteName(s.database()) + ";\n"
}

// quote spells an object's name for a statement that runs in the database.
func (s scope) quote(name string) string {
	if local, inside := s.local(name); inside {
		return row.QuoteName(local)
	}
	return defaultCatalog + "." + defaultDatabase + "." + row.QuoteName(name)
}

func (d *draft) scope() scope {
	if d.position < len(d.scopes) {
		return d.scopes[d.position]
	}
	return scope{}
}

// named finds what a request names: by its whole name, or without its database where only one has that name.
func (c *catalog) named(name string) (found *relation) {
	if r := match(c.byName, name); r != nil {
		return r
	}
	for _, r := range c.ordered {
		if dot := len(r.Name) - len(name) - 1; dot > 0 && r.Monitor == "" && strings.EqualFold(r.Name[dot:], "."+name) {
			if found != nil {
				return nil
			}
			found = r
		}
	}
	return found
}

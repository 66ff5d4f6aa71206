package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

const (
	DefaultCatalog  = "default_catalog"
	DefaultDatabase = "default_database"
)

// A Scope is the current database, which completes names. Objects share one namespace, under the shortest name that
// finds them from the default database: t, db.t or catalog.db.t. The zero scope is that database.
type Scope struct {
	Catalog  string `json:"catalog,omitempty"`
	Database string `json:"database,omitempty"`
}

func newScope(catalog, database string) Scope {
	switch {
	case !strings.EqualFold(catalog, DefaultCatalog):
		return Scope{catalog, database}
	case !strings.EqualFold(database, DefaultDatabase):
		return Scope{Database: database}
	}
	return Scope{}
}

func (s Scope) CatalogName() string  { return cmp.Or(s.Catalog, DefaultCatalog) }
func (s Scope) DatabaseName() string { return cmp.Or(s.Database, DefaultDatabase) }
func (s Scope) String() string       { return s.CatalogName() + "." + s.DatabaseName() }

// prefix is what the names of its objects start with.
func (s Scope) prefix() []string {
	return slices.DeleteFunc([]string{s.Catalog, s.Database}, func(part string) bool { return part == "" })
}

// At returns the database that a name of one or two parts stands for.
func (s Scope) At(parts []string) Scope {
	if len(parts) == 1 {
		return newScope(s.CatalogName(), parts[0])
	}
	return newScope(parts[0], strings.Join(parts[1:], "."))
}

func (s Scope) Qualify(name sql.ObjectName) sql.ObjectName {
	last := len(name.Parts) - 1
	if last > 0 {
		s = s.At(name.Parts[:last])
	} else if strings.EqualFold(name.Parts[0], FailuresName) {
		return name
	}
	return sql.ObjectName{Pos: name.Pos, Parts: append(s.prefix(), name.Parts[last])}
}

// Finding returns find for the names as a query writes them.
func (s Scope) Finding(find func(sql.ObjectName) (*Relation, error)) func(sql.ObjectName) (*Relation, error) {
	return func(name sql.ObjectName) (*Relation, error) { return find(s.Qualify(name)) }
}

// QualifyStatement completes the names that a statement has outside its queries.
func (s Scope) QualifyStatement(statement sql.Statement) {
	switch t := statement.(type) {
	case *sql.CreateTable:
		t.Name = s.Qualify(t.Name)
		if t.Like != nil {
			t.Like.Table = s.Qualify(t.Like.Table)
		}
	case *sql.CreateView:
		t.Name = s.Qualify(t.Name)
	case *sql.CreateIndex:
		t.Name, t.On = s.Qualify(t.Name), s.Qualify(t.On)
	case *sql.Insert:
		t.Table = s.Qualify(t.Table)
	case *sql.StatementSet:
		for _, insert := range t.Inserts {
			s.QualifyStatement(insert)
		}
	case *sql.Explain:
		s.QualifyStatement(t.Statement)
	case *sql.Describe:
		t.Name = s.Qualify(t.Name)
	case *sql.Alter:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	case *sql.Rebuild:
		t.Name = s.Qualify(t.Name)
	case *sql.Erase:
		t.Table = s.Qualify(t.Table)
	case *sql.Drop:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	case *sql.ShowCreate:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	case *sql.CreateNamespace:
		t.Name = s.qualifyObject(t.Kind, t.Name)
	}
}

// qualifyObject leaves monitors and catalogs as they are, since they are in no database.
func (s Scope) qualifyObject(kind sql.ObjectKind, name sql.ObjectName) sql.ObjectName {
	switch kind {
	case sql.KindTable, sql.KindView, sql.KindIndex:
		return s.Qualify(name)
	case sql.KindDatabase:
		in := s.At(name.Parts)
		name.Parts = []string{in.CatalogName(), in.DatabaseName()}
	}
	return name
}

// Local returns an object's name within the database, and whether it is there.
func (s Scope) Local(name string) (string, bool) {
	prefix := strings.Join(append(s.prefix(), ""), ".")
	if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return name, false
	}
	return name[len(prefix):], true
}

// LocalNames keeps the names that are in the database. The default one lists them all.
func (s Scope) LocalNames(names []string) (kept []string) {
	for _, name := range names {
		if local, inside := s.Local(name); inside {
			kept = append(kept, local)
		}
	}
	return kept
}

// Statement returns the USE that chooses the database, if one is needed.
func (s Scope) Statement() string {
	if s == (Scope{}) {
		return ""
	}
	return "USE " + row.QuoteName(s.CatalogName()) + "." + row.QuoteName(s.DatabaseName()) + ";\n"
}

// Quote spells an object's name for a statement that runs in the database.
func (s Scope) Quote(name string) string {
	if local, inside := s.Local(name); inside {
		return row.QuoteName(local)
	}
	return DefaultCatalog + "." + DefaultDatabase + "." + row.QuoteName(name)
}

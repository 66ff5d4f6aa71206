package statement

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

const (
	// databasesKey is where they are stored among the scripts, none of whose names has a slash.
	databasesKey  = "/databases"
	maxNamespaces = 10_000
	memoryCatalog = "generic_in_memory"
)

// databases lists what CREATE CATALOG and CREATE DATABASE have made, under names in lower case.
type databases struct {
	stored []byte
	// Catalogs gives the database in which each starts, and Databases the scope of each catalog.database.
	Catalogs  map[string]catalog.Scope `json:"catalogs"`
	Databases map[string]catalog.Scope `json:"databases"`
}

// load reads what is stored.
func (b *databases) load(tx *commit.ReadTx) {
	b.stored = tx.Get(catalog.ScriptsMap, []byte(databasesKey))
	b.rewind()
}

// rewind returns to what is stored.
func (b *databases) rewind() {
	b.Catalogs, b.Databases = map[string]catalog.Scope{catalog.DefaultCatalog: {}}, map[string]catalog.Scope{catalog.Scope{}.String(): {}}
	if b.stored != nil {
		if err := json.Unmarshal(b.stored, b); err != nil {
			panic(err) // the engine wrote it
		}
	}
}

func (b *databases) save(tx *commit.WriteTx) {
	if b.stored != nil || len(b.Catalogs)+len(b.Databases) > 2 {
		tx.Put(catalog.ScriptsMap, []byte(databasesKey), catalog.MustMarshal(b))
	}
}

func (b *databases) has(kind sql.ObjectKind, parts []string) (found bool) {
	name := strings.ToLower(strings.Join(parts, "."))
	_, found = b.Databases[name]
	if kind == sql.KindCatalog {
		_, found = b.Catalogs[name]
	}
	return found
}

func (b *databases) addCatalog(s *sql.CreateNamespace) {
	start := catalog.Scope{Catalog: s.Name.String(), Database: cmp.Or(catalog.Options{}.With(false, "", s.Options).Get("default-database"), "default")}
	b.Catalogs[strings.ToLower(start.Catalog)], b.Databases[strings.ToLower(start.String())] = start, start
}

// follow returns the scope that holds from a statement on, if that succeeds.
func (b *databases) follow(in catalog.Scope, statement sql.Statement) catalog.Scope {
	switch stmt := statement.(type) {
	case *sql.CreateNamespace:
		if stmt.Kind == sql.KindCatalog && !b.has(stmt.Kind, stmt.Name.Parts) {
			b.addCatalog(stmt)
		}
	case *sql.Use:
		if !stmt.Catalog {
			return in.At(stmt.Name.Parts)
		}
		return b.Catalogs[strings.ToLower(stmt.Name.String())]
	}
	return in
}

// contents names the objects in a database other than the default one. A monitor's tables are in one of its name.
func (s *Session) contents(in catalog.Scope) []string {
	return slices.DeleteFunc(s.Draft.Names(), func(name string) bool {
		_, inside := in.Local(name)
		return !inside || s.Draft.Relations[name].IsKeyIndex()
	})
}

func (s *Session) checkCatalog(at sql.Pos, name string) error {
	if s.databases.has(sql.KindCatalog, []string{name}) {
		return nil
	}
	s.missing = name
	return at.Errorf(problem.BadSQL, "there is no catalog named %s%s", name, problem.Suggest(name, slices.Sorted(maps.Keys(s.databases.Catalogs))))
}

func (s *Session) checkDatabase(at sql.Pos, in catalog.Scope) error {
	if err := s.checkCatalog(at, in.CatalogName()); err != nil {
		return err
	}
	if s.databases.has(sql.KindDatabase, []string{in.String()}) || len(s.contents(in)) > 0 {
		return nil
	}
	return at.Errorf(problem.BadSQL, "there is no database named %s%s", in.DatabaseName(), problem.Suggest(in.DatabaseName(), s.databasesOf(in.CatalogName())))
}

func (s *Session) databasesOf(catalog string) (names []string) {
	for _, in := range s.databases.Databases {
		if strings.EqualFold(in.CatalogName(), catalog) {
			names = append(names, in.DatabaseName())
		}
	}
	slices.Sort(names)
	return names
}

func (s *Session) use(stmt *sql.Use, result *Result) error {
	result.Statement = "USE"
	if stmt.Catalog {
		result.Statement = "USE CATALOG"
		return s.checkCatalog(stmt.Name.Pos, stmt.Name.String())
	}
	return s.checkDatabase(stmt.Name.Pos, s.scope())
}

func (s *Session) createNamespace(stmt *sql.CreateNamespace, result *Result) error {
	result.Statement, result.Name = "CREATE "+string(stmt.Kind), stmt.Name.Parts[len(stmt.Name.Parts)-1]
	exists := s.databases.has(stmt.Kind, stmt.Name.Parts)
	switch {
	case exists && stmt.IfNotExists:
		return nil
	case exists:
		return stmt.Name.Errorf(problem.BadSQL, "the %s %s exists already; use CREATE %s IF NOT EXISTS", strings.ToLower(string(stmt.Kind)), result.Name, stmt.Kind)
	case len(s.databases.Databases) >= maxNamespaces:
		return problem.New(problem.TooLarge, "there may be at most %d databases", maxNamespaces)
	case stmt.Kind == sql.KindCatalog:
		return s.createCatalog(stmt)
	}
	in := catalog.Scope{}.At(stmt.Name.Parts)
	if err := s.checkCatalog(stmt.Name.Pos, in.CatalogName()); err != nil {
		return err
	}
	s.databases.Databases[strings.ToLower(in.String())] = in
	return nil
}

func (s *Session) createCatalog(stmt *sql.CreateNamespace) error {
	i := slices.IndexFunc(stmt.Options, func(o sql.Option) bool { return o.Key == "type" })
	if i < 0 {
		return stmt.Name.Errorf(problem.BadSQL, "a catalog needs WITH ('type' = '%s')", memoryCatalog)
	}
	if kind := stmt.Options[i]; kind.Value != memoryCatalog {
		return kind.Errorf(problem.Unsupported, "a catalog of the type '%s' is not supported; use '%s', and define each table with CREATE TABLE", kind.Value, memoryCatalog)
	}
	s.databases.addCatalog(stmt)
	return nil
}

func (s *Session) dropNamespace(stmt *sql.Drop) error {
	s.Draft.UsesAll = true // another script may put something in it
	in, what := catalog.Scope{Catalog: stmt.Name.String()}, "catalog"
	err := s.checkCatalog(stmt.Name.Pos, in.Catalog)
	isCurrent, isDefault := strings.EqualFold(in.Catalog, s.scope().CatalogName()), strings.EqualFold(in.Catalog, catalog.DefaultCatalog)
	if stmt.Kind == sql.KindDatabase {
		in, what = catalog.Scope{}.At(stmt.Name.Parts), "database"
		err = s.checkDatabase(stmt.Name.Pos, in)
		isCurrent, isDefault = strings.EqualFold(in.String(), s.scope().String()), in == catalog.Scope{}
	}
	s.missing = ""
	switch contents := s.contents(in); {
	case err != nil && stmt.IfExists:
		return nil
	case err != nil:
		return err
	case isCurrent || isDefault:
		return stmt.Name.Errorf(problem.BadSQL, "the default %s, and the one in use, cannot be dropped", what)
	case len(contents) > 0 && !stmt.Cascade:
		return stmt.Name.Errorf(problem.BadSQL, "this %s holds %s; drop that first, or add CASCADE", what, catalog.Listed(contents))
	}
	if err := s.dropContents(in, stmt.Name); err != nil {
		return err
	}
	name := strings.ToLower(stmt.Name.String())
	delete(s.databases.Catalogs, name)
	maps.DeleteFunc(s.databases.Databases, func(key string, _ catalog.Scope) bool { return key == name || strings.HasPrefix(key, name+".") })
	return nil
}

func (s *Session) dropContents(in catalog.Scope, written sql.ObjectName) error {
	for _, name := range s.contents(in) {
		r := s.Draft.Relations[name]
		if r == nil {
			continue // it went with what it read
		}
		if r.Monitor != "" {
			return errMonitored(written, r)
		}
		if err := s.Draft.Remove(r, true); err != nil {
			return err
		}
	}
	return nil
}

// showNamespaces answers a SHOW of catalogs or databases, and reports whether it is one.
func (s *Session) showNamespaces(stmt *sql.Show, result *Result) (bool, error) {
	var names []string
	switch catalog := cmp.Or(stmt.In.String(), s.scope().CatalogName()); stmt.What {
	case "CURRENT CATALOG":
		names = []string{catalog}
	case "CURRENT DATABASE":
		names = []string{s.scope().DatabaseName()}
	case "CATALOGS":
		for _, name := range slices.Sorted(maps.Keys(s.databases.Catalogs)) {
			names = append(names, s.databases.Catalogs[name].CatalogName())
		}
	case "DATABASES":
		if err := s.checkCatalog(stmt.In.Pos, catalog); err != nil {
			return true, err
		}
		names = s.databasesOf(catalog)
	default:
		return false, nil
	}
	result.setLines("name", slices.DeleteFunc(names, likeFilter(stmt.Like, stmt.NotLike)))
	return true, nil
}

// listedScope returns the database that a SHOW lists.
func (s *Session) listedScope(stmt *sql.Show) (catalog.Scope, error) {
	if len(stmt.In.Parts) == 0 {
		return s.scope(), nil
	}
	in := s.scope().At(stmt.In.Parts)
	return in, s.checkDatabase(stmt.In.Pos, in)
}

package enrich

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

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
	Catalogs  map[string]scope `json:"catalogs"`
	Databases map[string]scope `json:"databases"`
}

// load is called by the committer.
func (b *databases) load(e *Engine) {
	b.stored = slices.Clone(e.store.Live.Map(idScripts).Get([]byte(databasesKey)))
	b.rewind()
}

// rewind returns to what is stored.
func (b *databases) rewind() {
	b.Catalogs, b.Databases = map[string]scope{defaultCatalog: {}}, map[string]scope{scope{}.String(): {}}
	if b.stored != nil {
		if err := json.Unmarshal(b.stored, b); err != nil {
			panic(err) // the engine wrote it
		}
	}
}

func (b *databases) save(e *Engine) {
	if b.stored != nil || len(b.Catalogs)+len(b.Databases) > 2 {
		putChanged(e.store.Live.Map(idScripts), databasesKey, mustMarshal(b))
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
	start := scope{s.Name.String(), cmp.Or(options{}.with(Script{}, s.Options).get("default-database"), "default")}
	b.Catalogs[strings.ToLower(start.Catalog)], b.Databases[strings.ToLower(start.String())] = start, start
}

// follow returns the scope that holds from a statement on, if that succeeds.
func (b *databases) follow(in scope, statement sql.Statement) scope {
	switch s := statement.(type) {
	case *sql.CreateNamespace:
		if s.Kind == sql.KindCatalog && !b.has(s.Kind, s.Name.Parts) {
			b.addCatalog(s)
		}
	case *sql.Use:
		if !s.Catalog {
			return in.at(s.Name.Parts)
		}
		return b.Catalogs[strings.ToLower(s.Name.String())]
	}
	return in
}

// contents names the objects in a database other than the default one. A monitor's tables are in one of its name.
func (d *draft) contents(in scope) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.relations)), func(name string) bool {
		_, inside := in.local(name)
		return !inside
	})
}

func (d *draft) checkCatalog(at sql.Pos, name string) error {
	if d.databases.has(sql.KindCatalog, []string{name}) {
		return nil
	}
	d.missing = name
	return at.Errorf(problem.BadSQL, "there is no catalog named %s%s", name, problem.Suggest(name, slices.Sorted(maps.Keys(d.databases.Catalogs))))
}

func (d *draft) checkDatabase(at sql.Pos, in scope) error {
	if err := d.checkCatalog(at, in.catalog()); err != nil {
		return err
	}
	if d.databases.has(sql.KindDatabase, []string{in.String()}) || len(d.contents(in)) > 0 {
		return nil
	}
	return at.Errorf(problem.BadSQL, "there is no database named %s%s", in.database(), problem.Suggest(in.database(), d.databasesOf(in.catalog())))
}

func (d *draft) databasesOf(catalog string) (names []string) {
	for _, in := range d.databases.Databases {
		if strings.EqualFold(in.catalog(), catalog) {
			names = append(names, in.database())
		}
	}
	slices.Sort(names)
	return names
}

func (d *draft) use(s *sql.Use, result *Result) error {
	result.Statement = "USE"
	if s.Catalog {
		result.Statement = "USE CATALOG"
		return d.checkCatalog(s.Name.Pos, s.Name.String())
	}
	return d.checkDatabase(s.Name.Pos, d.scope())
}

func (d *draft) createNamespace(s *sql.CreateNamespace, result *Result) error {
	result.Statement, result.Name = "CREATE "+string(s.Kind), s.Name.Parts[len(s.Name.Parts)-1]
	exists := d.databases.has(s.Kind, s.Name.Parts)
	switch {
	case exists && (s.IfNotExists || d.script.Name != ""):
		return nil
	case exists:
		return s.Name.Errorf(problem.BadSQL, "the %s %s exists already; use CREATE %s IF NOT EXISTS", strings.ToLower(string(s.Kind)), result.Name, s.Kind)
	case len(d.databases.Databases) >= maxNamespaces:
		return problem.New(problem.TooLarge, "there may be at most %d databases", maxNamespaces)
	case s.Kind == sql.KindCatalog:
		return d.createCatalog(s)
	}
	in := scope{}.at(s.Name.Parts)
	if err := d.checkCatalog(s.Name.Pos, in.catalog()); err != nil {
		return err
	}
	d.databases.Databases[strings.ToLower(in.String())] = in
	return nil
}

func (d *draft) createCatalog(s *sql.CreateNamespace) error {
	i := slices.IndexFunc(s.Options, func(o sql.Option) bool { return o.Key == "type" })
	if i < 0 {
		return s.Name.Errorf(problem.BadSQL, "a catalog needs WITH ('type' = '%s')", memoryCatalog)
	}
	if kind := s.Options[i]; kind.Value != memoryCatalog {
		return kind.Errorf(problem.Unsupported, "a catalog of the type '%s' is not supported; use '%s', and define each table with CREATE TABLE", kind.Value, memoryCatalog)
	}
	d.databases.addCatalog(s)
	return nil
}

func (d *draft) dropNamespace(s *sql.Drop) error {
	in, what := scope{Catalog: s.Name.String()}, "catalog"
	err := d.checkCatalog(s.Name.Pos, in.Catalog)
	isCurrent, isDefault := strings.EqualFold(in.Catalog, d.scope().catalog()), strings.EqualFold(in.Catalog, defaultCatalog)
	if s.Kind == sql.KindDatabase {
		in, what = scope{}.at(s.Name.Parts), "database"
		err = d.checkDatabase(s.Name.Pos, in)
		isCurrent, isDefault = strings.EqualFold(in.String(), d.scope().String()), in == scope{}
	}
	d.missing = ""
	switch contents := d.contents(in); {
	case err != nil && s.IfExists:
		return nil
	case err != nil:
		return err
	case isCurrent || isDefault:
		return s.Name.Errorf(problem.BadSQL, "the default %s, and the one in use, cannot be dropped", what)
	case len(contents) > 0 && !s.Cascade:
		return s.Name.Errorf(problem.BadSQL, "this %s holds %s; drop that first, or add CASCADE", what, listed(contents))
	}
	if err := d.dropContents(in, s.Name); err != nil {
		return err
	}
	name := strings.ToLower(s.Name.String())
	delete(d.databases.Catalogs, name)
	maps.DeleteFunc(d.databases.Databases, func(key string, _ scope) bool { return key == name || strings.HasPrefix(key, name+".") })
	return nil
}

func (d *draft) dropContents(in scope, written sql.ObjectName) error {
	for _, name := range d.contents(in) {
		r := d.relations[name]
		if r == nil {
			continue // it went with what it read
		}
		if r.Monitor != "" {
			return errMonitored(written, r)
		}
		if err := d.remove(r, true); err != nil {
			return err
		}
	}
	return nil
}

// showNamespaces answers a SHOW of catalogs or databases, and reports whether it is one.
func (d *draft) showNamespaces(s *sql.Show, result *Result) (bool, error) {
	var names []string
	switch catalog := cmp.Or(s.In.String(), d.scope().catalog()); s.What {
	case "CURRENT CATALOG":
		names = []string{catalog}
	case "CURRENT DATABASE":
		names = []string{d.scope().database()}
	case "CATALOGS":
		for _, name := range slices.Sorted(maps.Keys(d.databases.Catalogs)) {
			names = append(names, d.databases.Catalogs[name].catalog())
		}
	case "DATABASES":
		if err := d.checkCatalog(s.In.Pos, catalog); err != nil {
			return true, err
		}
		names = d.databasesOf(catalog)
	default:
		return false, nil
	}
	result.setLines("name", slices.DeleteFunc(names, likeFilter(s.Like, s.NotLike)))
	return true, nil
}

// listedScope returns the database that a SHOW lists.
func (d *draft) listedScope(s *sql.Show) (scope, error) {
	if len(s.In.Parts) == 0 {
		return d.scope(), nil
	}
	in := d.scope().at(s.In.Parts)
	return in, d.checkDatabase(s.In.Pos, in)
}

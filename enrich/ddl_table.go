package enrich

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A tableChange is a definition on its way into the catalog, with the syntax that errors point at.
type tableChange struct {
	*relation
	previous *relation
	options  []sql.Option
	computed []sql.ColumnDef
	result   *Result
}

func (d *draft) createTable(s *sql.CreateTable, result *Result) error {
	result.Statement, result.Name = "CREATE TABLE", s.Name.String()
	previous, err := d.redefinable(s.Name, KindTable, false, s.IfNotExists)
	if err != nil || (previous != nil && s.IfNotExists) {
		return err
	}
	switch {
	case s.Like != nil:
		return unsupported(s.Like.Pos, "CREATE TABLE … LIKE")
	case s.Query != nil:
		return unsupported(s.Query.Pos, "CREATE TABLE … AS")
	case s.Watermark != nil:
		return unsupported(s.Watermark.Pos, "WATERMARK")
	case len(s.PartitionedBy) > 0:
		return unsupported(s.PartitionedBy[0].Pos, "PARTITIONED BY")
	}
	def := definition{Name: s.Name.String(), Kind: KindTable, Options: options{}.with(d.script, s.Options)}
	if previous != nil {
		def.Name = previous.Name
	}
	if err := def.addColumns(s.Columns); err != nil {
		return err
	}
	if err := def.setKey(s.PrimaryKey); err != nil {
		return err
	}
	d.created[def.Name] = true
	return d.defineTable(tableChange{&relation{definition: def}, previous, s.Options, s.Columns, result})
}

func (def *definition) addColumns(columns []sql.ColumnDef) error {
	for _, c := range columns {
		switch {
		case c.Metadata:
			return unsupported(c.Pos, "a METADATA column")
		case len(def.Columns) >= plan.MaxColumns:
			return c.Errorf(problem.BadSQL, "a table may have at most %d columns", plan.MaxColumns)
		case slices.ContainsFunc(def.Columns, func(other columnDefinition) bool { return other.Name == c.Name }):
			return c.Errorf(problem.BadSQL, "%s has two columns named %s", def.Name, c.Name)
		case c.Expr == nil:
			def.Declared.Columns = append(def.Declared.Columns, row.Column{Name: c.Name, Type: c.Type})
		}
		def.Columns = append(def.Columns, columnDefinition{c.Name, c.ExprSource})
	}
	return nil
}

func (def *definition) setKey(key []sql.Ident) error {
	names := row.Names(def.Declared.Columns)
	for _, name := range key {
		i := row.Match(names, name.Name)
		if i < 0 {
			return name.Errorf(problem.BadSQL, "the primary key names %s, which is not a stored column%s", name.Name, problem.Suggest(name.Name, names))
		}
		if slices.Contains(def.Declared.Key, i) {
			return name.Errorf(problem.BadSQL, "the primary key names %s twice", name.Name)
		}
		def.Declared.Key, def.Declared.Columns[i].Type.NotNull = append(def.Declared.Key, i), true
	}
	return nil
}

func (d *draft) alter(s *sql.Alter, result *Result) error {
	result.Statement, result.Name = "ALTER "+string(s.Kind), s.Name.String()
	if s.Kind == sql.KindMonitor {
		return unsupported(s.Pos, "ALTER MONITOR")
	}
	previous, err := d.find(s.Name)
	switch {
	case err != nil && s.IfExists:
		return nil
	case err != nil:
		return err
	case previous.Kind == KindView || previous.ID == idFailures:
		return s.Name.Errorf(problem.BadSQL, "%s is not a table that can be altered; a view is changed with CREATE OR REPLACE VIEW", previous.Name)
	}
	def := definition{Name: previous.Name, Kind: KindTable, Declared: previous.Declared, Columns: slices.Clone(previous.Columns)}
	if def.Options, err = d.alteredOptions(previous.Options, s); err != nil {
		return err
	}
	if len(s.Add) > 0 {
		def.Declared = row.Schema{Columns: slices.Clone(previous.Schema.Columns), Key: previous.Schema.Key}
	}
	if err := def.addColumns(s.Add); err != nil {
		return err
	}
	return d.defineTable(tableChange{&relation{definition: def}, previous, s.Set, s.Add, result})
}

func (d *draft) alteredOptions(current options, s *sql.Alter) (options, error) {
	altered := slices.DeleteFunc(current.with(d.script, s.Set), func(opt option) bool {
		return slices.ContainsFunc(s.Reset, func(reset sql.Option) bool { return reset.Key == opt.Key })
	})
	if d.script.Trusted || altered.sameIn(current, "connector", "url", "hostname", "port", "properties.bootstrap.servers") {
		return altered, nil
	}
	// Otherwise SQL sent over HTTP could have any variable of a trusted script sent to a server of its choice.
	for _, opt := range altered {
		for _, reference := range variable.FindAllStringSubmatch(opt.Value, -1) {
			if !strings.HasPrefix(reference[1], secretPrefix) {
				return nil, problem.New(problem.BadSQL, "option '%s' uses ${%s}, so the address of %s can be changed only in a --sql file", opt.Key, reference[1], s.Name)
			}
		}
	}
	return altered, nil
}

// defineTable connects a table, decides its role, and puts it in the next catalog.
func (d *draft) defineTable(c tableChange) (err error) {
	if c.link, c.result.Warnings, err = d.engine.connect(&c.definition); err != nil {
		return placeOption(err, c.options)
	}
	d.links = append(d.links, c.link)
	isSink := c.link.Sink != nil && (c.link.Dimension == nil || (c.previous != nil && c.previous.Kind == KindSink) || d.insertsLater(c.Name))
	switch {
	case isSink:
		err = d.defineSink(c)
	case c.link.Dimension != nil:
		err = d.defineDimension(c)
		// A file that does not exist yet may be meant for an INSERT in a later script.
		if errors.Is(err, fs.ErrNotExist) && c.link.Sink != nil && c.previous == nil && !d.looksLikeDimension(c) {
			c.result.Warnings = append(c.result.Warnings, "the file does not exist, so "+c.Name+" can be written to but not read")
			c.rows, c.definition.Rows = nil, 0
			err = d.defineSink(c)
		}
		if failure, ok := errors.AsType[*sourceError](err); ok {
			err = c.link.sourceProblem(c.Name, failure.error, false)
			placeless := problem.From(err, "")
			placeless.Line, placeless.Column = 0, 0
		}
	default:
		err = d.definePosted(c)
	}
	if err == nil {
		c.result.Columns = c.declaredColumns()
	}
	return err
}

func placeOption(err error, written []sql.Option) error {
	bad, ok := errors.AsType[*connector.OptionError](err)
	if !ok {
		return err
	}
	var at sql.Pos
	if i := slices.IndexFunc(written, func(o sql.Option) bool { return o.Key == bad.Key }); i >= 0 {
		at = written[i].Pos
	}
	return at.Errorf(problem.BadSQL, "%s", bad.Detail)
}

func (d *draft) insertsLater(name string) bool {
	return slices.ContainsFunc(d.statements[d.position:], func(s sql.Statement) bool {
		insert, ok := s.(*sql.Insert)
		return ok && strings.EqualFold(insert.Table.String(), name)
	})
}

func (d *draft) looksLikeDimension(c tableChange) bool {
	mentions := func(s sql.Statement) bool {
		return slices.ContainsFunc(strings.Fields(s.Canonical()), func(word string) bool { return strings.EqualFold(strings.Trim(word, "`"), c.Name) })
	}
	return c.Declared.Keyed() || c.Options.get("refresh-interval") != "" || slices.ContainsFunc(d.statements[d.position+1:], mentions)
}

func (r *relation) declaredColumns() (columns []row.Column) {
	for _, c := range r.source.Columns {
		columns = append(columns, row.Column{Name: c.Name, Type: c.Expr.Type()})
	}
	return columns
}

// setSchema fixes a table's stored columns and binds its computed ones.
func (d *draft) setSchema(c tableChange, schema row.Schema) error {
	if len(schema.Columns) == 0 {
		return problem.New(problem.BadSQL, "%s needs a list of columns, as in CREATE TABLE %s (id INT, name STRING)", c.Name, c.Name)
	}
	c.Schema = schema
	computed := slices.DeleteFunc(slices.Clone(c.Columns), func(column columnDefinition) bool { return column.Expr == "" })
	if len(c.Declared.Columns) == 0 {
		c.Columns = nil
		for _, column := range schema.Columns {
			c.Columns = append(c.Columns, columnDefinition{Name: column.Name})
		}
		c.Columns = append(c.Columns, computed...)
	}
	for _, column := range c.computed {
		if column.Expr == nil {
			continue
		}
		// Binding the syntax as written puts an error at its place in the script.
		if _, err := plan.ComputedColumn(column.Name, column.Expr, schema.Columns, d.engine.functions); err != nil {
			return err
		}
	}
	return d.engine.bindColumns(c.relation)
}

// extend returns wanted with old's columns first and in their order, or else why old's rows do not fit it.
func extend(old, wanted row.Schema) (row.Schema, string) {
	var extended row.Schema
	added := slices.Clone(wanted.Columns)
	for _, column := range old.Columns {
		i := slices.Index(row.Names(added), column.Name)
		if i < 0 {
			return extended, "it drops the column " + column.Name
		}
		if !holdsAll(added[i].Type, column.Type) {
			return extended, "it changes the type of the column " + column.Name
		}
		extended.Columns, added = append(extended.Columns, added[i]), slices.Delete(added, i, i+1)
	}
	for _, column := range added {
		if column.Type.NotNull {
			return extended, "the new column " + column.Name + " is NOT NULL"
		}
	}
	extended.Columns = append(extended.Columns, added...)
	for _, c := range wanted.Key {
		extended.Key = append(extended.Key, slices.Index(row.Names(extended.Columns), wanted.Columns[c].Name))
	}
	if !slices.Equal(extended.Key, old.Key) {
		return extended, "it changes the primary key"
	}
	return extended, ""
}

// holdsAll reports whether every stored value of one type is, byte for byte, the same value of a wider one.
func holdsAll(wide, narrow row.Type) bool {
	switch {
	case wide.NotNull && !narrow.NotNull:
		return false
	case wide.Kind.IsInteger() && narrow.Kind.IsInteger():
		return wide.Kind >= narrow.Kind
	case wide.Kind == row.KindVarchar && narrow.Kind.IsText(), wide.Kind == row.KindVarbinary && narrow.Kind.IsBinary():
		return wide.Precision == 0 || (narrow.Precision > 0 && wide.Precision >= narrow.Precision)
	case wide.Kind == narrow.Kind && (wide.Kind == row.KindDecimal || wide.Kind.IsTimestamp()):
		return wide.Scale == narrow.Scale && wide.Precision >= narrow.Precision
	}
	return wide.Equal(narrow)
}

// inherit gives a table the identity and the rows of the one that it redefines.
func (c tableChange) inherit() {
	c.ID, c.shared, c.rows, c.definition.Rows = c.previous.ID, c.previous.shared, c.previous.rows, c.previous.definition.Rows
}

// checkReplaceable refuses to replace a table whose rows have no other copy.
func (d *draft) checkReplaceable(previous *relation, reason string) error {
	if previous == nil || previous.Kind == KindSink || previous.isDimension() {
		return nil
	}
	b := d.buildOf(previous)
	unpublishedRows := b != nil && b.rows != nil && b.rows.Len() > 0
	if previous.shared.rowCount.Load() == 0 && (!previous.isStream() || d.engine.journal.Extent(previous.ID).Bytes == 0) && !unpublishedRows {
		d.mustStayEmpty = append(d.mustStayEmpty, previous)
		return nil
	}
	return errLosesRows(previous, reason)
}

func errLosesRows(table *relation, reason string) error {
	return problem.New(problem.BadSQL, "this change to %s would lose its stored rows, because %s; if that is meant, first run %s CASCADE", table.Name, reason, dropStatement(table))
}

// definePosted defines a stream or a pushed table.
func (d *draft) definePosted(c tableChange) error {
	schema, reason := c.Declared, "it was a "+string(KindSink)
	if c.previous != nil && c.previous.Kind == KindTable && !c.previous.isDimension() {
		if extended, misfit := extend(c.previous.Schema, c.Declared); misfit == "" {
			c.inherit()
			schema = extended
		} else {
			reason = misfit
		}
	}
	if err := d.setSchema(c, schema); err != nil {
		return err
	}
	if c.shared != nil {
		d.engine.complete(c.relation, c.previous)
		return d.put(c.relation, nil)
	}
	if err := d.checkReplaceable(c.previous, reason); err != nil {
		return err
	}
	b := &build{}
	if c.ID, c.shared = d.engine.store.NewID(), new(shared); schema.Keyed() {
		c.rows = d.group.NewMap().Share()
		c.definition.Rows = c.rows.ID()
	} else {
		b.rows = d.newSet()
	}
	d.engine.complete(c.relation, nil)
	return d.put(c.relation, b)
}

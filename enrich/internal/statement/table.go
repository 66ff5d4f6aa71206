package statement

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A tableChange is a definition on its way into the catalog, with the syntax that errors point at.
type tableChange struct {
	*catalog.Relation
	previous  *catalog.Relation
	options   []sql.Option
	computed  []sql.ColumnDef
	watermark *sql.Watermark
	result    *Result
	// described is the schema, where that is known already, and insertFollows says that a monitor brings a sink's INSERT.
	described     *row.Schema
	insertFollows bool
	// order, if set, lists the inferred columns as their source has them, which may not be as they are stored.
	order []string
	// atStart marks a change that must not need its source to be up.
	atStart bool
}

func (s *Session) createTable(stmt *sql.CreateTable, result *Result) error {
	result.Statement, result.Name = "CREATE TABLE", stmt.Name.String()
	if len(stmt.PartitionedBy) > 0 {
		return unsupported(stmt.PartitionedBy[0].Pos, "PARTITIONED BY")
	}
	previous, err := s.redefinable(stmt.Name, catalog.ClassTable, stmt.OrReplace, stmt.IfNotExists)
	if err != nil || (previous != nil && stmt.IfNotExists) {
		return err
	}
	c := tableChange{Relation: &catalog.Relation{}, previous: previous, options: stmt.Options, computed: stmt.Columns, watermark: stmt.Watermark, result: result}
	c.Definition = catalog.Definition{Name: stmt.Name.String(), Kind: catalog.NewTable, Zone: s.zone, SecretZone: s.secrets[catalog.TimeZoneKey], Comment: stmt.Comment, Options: catalog.Options{}.With(s.Script.Trusted, s.Script.Dir, stmt.Options)}
	if previous != nil {
		c.Name = previous.Name
	}
	if stmt.Watermark != nil {
		c.Watermark = &catalog.WatermarkDefinition{Column: stmt.Watermark.Column.Name, Expr: stmt.Watermark.ExprSource}
	}
	switch {
	case stmt.Query != nil:
		return s.createTableAs(stmt, c)
	case stmt.Like != nil:
		err = s.mergeLike(stmt, &c.Definition)
	default:
		err = c.AddColumns(stmt.Columns)
	}
	if err != nil {
		return err
	}
	return s.defineCreated(stmt, c)
}

// defineCreated finishes a CREATE TABLE whose columns are known.
func (s *Session) defineCreated(stmt *sql.CreateTable, c tableChange) error {
	if err := c.SetKey(stmt.PrimaryKey); err != nil {
		return err
	}
	if hinted := s.folded[stmt]; len(hinted) > 0 {
		var err error
		if c.Options, err = s.overriding(c.Options, stmt.Name, hinted); err != nil {
			return err
		}
		c.options = slices.Concat(hinted, c.options)
	}
	if s.isDeclarative() {
		return s.applyTable(c, s.step().alters)
	}
	s.created[c.Name] = true
	return s.defineTable(c)
}

// defineTable connects a table, decides its role, and puts it in the next catalog.
func (s *Session) defineTable(c tableChange) (err error) {
	if err = s.connectInRole(c); err != nil {
		return c.explainOption(err)
	}
	s.Draft.Links = append(s.Draft.Links, c.Link)
	for _, column := range c.computed {
		if column.Metadata && !slices.Contains(c.Link.Metadata, column.MetadataKey) {
			return column.Errorf(problem.Unsupported, "a '%s' table has no METADATA named %s%s", c.Link.Connector, column.MetadataKey, problem.Suggest(column.MetadataKey, c.Link.Metadata))
		}
	}
	roles, wasSink := &c.Link.Traits, c.previous != nil && c.previous.Kind == catalog.Sink
	readable := roles.Dimension || roles.Lookup || roles.Source
	isSink := roles.Sink && (!readable || wasSink || s.insertsLater(c.Name))
	switch {
	case isSink && (c.Monitor == "" || c.insertFollows || wasSink):
		err = s.defineSink(c)
	case roles.Dimension:
		err = s.defineDimension(c)
		// A file that does not exist yet may be meant for an INSERT in a later script.
		if errors.Is(err, fs.ErrNotExist) && roles.Sink && c.previous == nil && !s.looksLikeDimension(c) {
			c.result.advise("the file does not exist, so " + c.Name + " can be written to but not read")
			err = s.defineSink(c)
		}
	case roles.Lookup:
		err = s.defineLookedUp(c)
	default:
		err = s.definePosted(c)
	}
	if failure, ok := errors.AsType[*sourceError](err); ok {
		cause := c.Link.SourceProblem(c.Name, failure.error, false)
		cause.Line, cause.Column = 0, 0 // they would be a place in a file, not in the script
		return cause
	}
	if err == nil {
		c.result.Columns = c.DeclaredColumns()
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

func (s *Session) looksLikeDimension(c tableChange) bool {
	mentions := func(stmt sql.Statement) bool {
		return slices.ContainsFunc(strings.Fields(stmt.Canonical()), func(word string) bool { return strings.EqualFold(strings.Trim(word, "`"), c.Name) })
	}
	return c.Declared.Keyed() || c.Options.Get("refresh-interval") != "" || slices.ContainsFunc(s.Statements[s.position+1:], mentions)
}

// setSchema fixes a table's stored columns and binds its computed ones.
func (s *Session) setSchema(c tableChange, schema row.Schema) error {
	if len(schema.Columns) == 0 && (c.Link.Source == nil || len(c.Columns) == 0) { // a generator may have computed columns alone
		return problem.New(problem.BadSQL, "%s needs a list of columns, as in CREATE TABLE %s (id INT, name STRING)", c.Name, c.Name)
	}
	c.Schema = schema
	if infersColumns(&c.Definition) {
		if c.order == nil {
			c.order = row.Names(schema.Columns)
		}
		c.Columns = inferredColumns(&c.Definition, c.order)
	}
	for _, column := range c.computed {
		if column.Expr == nil {
			continue
		}
		// Binding the syntax as written puts an error at its place in the script.
		if _, err := plan.ComputedColumn(column.Name, column.Expr, schema.Columns, s.Executor.Functions); err != nil {
			return err
		}
	}
	return c.BindColumns(s.Executor.Functions, c.watermark)
}

// inherit gives a table the identity and the rows of the one that it redefines.
func (c tableChange) inherit() {
	c.ID, c.Runtime, c.Rows, c.RowsMap = c.previous.ID, c.previous.Runtime, c.previous.Rows, c.previous.RowsMap
}

// One definition of a Kafka table serves for reading and for writing, but a table does only one of them. It begins
// as a sink with no INSERT, which consumes nothing, and becomes a source when a query first reads it.

// connectInRole gives a table its link: a source's if it is being consumed, or if its options suit no sink.
func (s *Session) connectInRole(c tableChange) (err error) {
	written := c.insertFollows || s.insertsLater(c.Name)
	c.Consumed = !written && (c.Consumed || (c.previous != nil && c.previous.Consumed) || s.Executor.Policy.Consumes(c.Name))
	err = s.connect(c)
	bad, isOption := errors.AsType[*connector.OptionError](err)
	if isOption && !c.Consumed && !written && !strings.HasPrefix(bad.Key, "sink.") && (c.previous == nil || c.previous.Kind != catalog.Sink) {
		c.Consumed = true
		err = s.connect(c)
	}
	if err != nil {
		return err
	}
	c.Consumed, c.Link.Redefined = c.Consumed && c.Link.Traits.Source, true
	if c.Link.Traits.Consumable {
		c.Declared.Columns = slices.Clone(c.Declared.Columns)
		for i, column := range c.Declared.Columns {
			if c.MetadataKeys()[column.Name] != "" && !slices.Contains(c.PersistedColumns(), column.Name) {
				c.Declared.Columns[i].Type.NotNull = false // no INSERT fills it
			}
		}
	}
	return nil
}

// connect gives a table its link, and the statement the connector's warnings.
func (s *Session) connect(c tableChange) error {
	if err := s.keepRights(&c.Definition); err != nil {
		return err
	}
	l, warnings, err := s.Executor.Links.Connect(&c.Definition)
	c.Link = l
	c.result.warn(warnings...)
	return err
}

// startConsuming makes a source of a sink that has nothing to write, for the query that names it.
func (s *Session) startConsuming(name sql.ObjectName, sink *catalog.Relation) (*catalog.Relation, error) {
	getsValues := s.Draft.DefersRowsFor(func(target *catalog.Relation) bool { return target.Name == sink.Name })
	switch {
	case sink.Query != nil || getsValues || s.insertsLater(sink.Name):
		return nil, name.Errorf(problem.Unsupported, "%s cannot be read while an INSERT writes to it%s", sink.Name, sink.Link.SecondTableHint())
	case s.db.HasUndelivered(sink):
		return nil, name.Errorf(problem.Unsupported, "%s cannot be read until it has delivered what was written to it%s", sink.Name, sink.Link.SecondTableHint())
	case !slices.ContainsFunc(s.Statements, ChangesAnything) && !s.explains():
		return nil, name.Errorf(problem.BadSQL, "%s", catalog.NotConsumedYet(sink))
	}
	def := sink.AsWritten()
	def.Consumed = true
	change := tableChange{Relation: &catalog.Relation{Definition: def}, previous: sink, result: &Result{}}
	if err := s.defineTable(change); err != nil {
		return nil, problem.From(err, problem.BadSQL).Within("%s cannot be read: ", sink.Name).At(name.Line, name.Column)
	}
	for i, result := range s.Results {
		if result.Statement == "CREATE TABLE" && strings.EqualFold(result.Name, sink.Name) {
			s.Results[i].Warnings, s.Results[i].advice = change.result.Warnings, change.result.advice
		}
	}
	return change.Relation, nil
}

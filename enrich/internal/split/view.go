package split

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/dialect"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// A jobView is a view of the job. It is written again when a later query needs a collation key from it.
type jobView struct {
	*catalog.Relation
	input dialect.Input
	// index is its place among the job's views.
	index int
	reads []string
}

// defineInJob rewrites a view for Flink, leaving its lookups on the replicas.
func (s *splitter) defineInJob(view *catalog.Relation, shownAs string) error {
	if err := s.moveQuery(view, shownAs); err != nil {
		cause := problem.From(err, problem.Unsupported)
		return problem.New(cause.Code, "%s cannot move to Flink: %s", shownAs, cause.Detail)
	}
	return nil
}

func (s *splitter) moveQuery(view *catalog.Relation, shownAs string) error {
	def := view.Statement
	if err := s.shareSettings(view); err != nil {
		return err
	}
	if err := cmp.Or(s.checkExpiry(view), checkColumnTypes(view)); err != nil {
		return err
	}
	moved, named := &jobView{Relation: view, input: s.dialectInput(def)}, map[string][]string{}
	moved.input.Names = row.Names(view.Stored.Columns)
	moved.input.PartName = func(n int) string { return fmt.Sprintf("%slookup_%s_%d", generatedPrefix, shownAs, n) }
	moved.input.TableName = func(table string, columns []string) string {
		named[table] = append(named[table], columns...)
		return s.withoutFailures(s.relation(table), columns)
	}
	out, err := dialect.Flink(moved.input)
	if err != nil {
		return err
	}
	for _, part := range out.Parts {
		lookup, err := s.generateView(part.Name, part.SQL, def)
		if err != nil {
			return err
		}
		s.keepOnReplicas(lookup)
		s.Topics[part.Name].What = "a lookup of " + shownAs
		need(s.Topics[part.Name], "the lookups of "+shownAs+" as they are now written ("+replica.Digest(canonical(part.Lookups))[:8]+")")
	}
	var logic []string
	for _, name := range out.Reads {
		if err := s.readInJob(s.relation(name), false); err != nil {
			return err
		}
		if err := s.needComputed(s.inputs[name], named[name]); err != nil {
			return err
		}
		logic = append(logic, s.logicOf[name])
	}
	if err := s.checkOrder(view, out.Reads); err != nil {
		return err
	}
	statement := moved.statement(out.SQL)
	meaning := canonical(statement)
	moved.reads = out.Reads
	moved.index = len(s.Job.Views)
	s.views[view.Name], s.inJob[view.Name] = moved, true
	s.Job.Views = append(s.Job.Views, statement)
	s.logic = append(s.logic, meaning)
	s.logicOf[view.Name] = replica.Digest(append(logic, meaning, def.Zone)...)
	return s.supplyKeys(out)
}

// checkColumnTypes refuses the columns whose values would change on their way through the job.
func checkColumnTypes(r *catalog.Relation) error {
	for _, column := range r.Stored.Columns {
		if dialect.HasFractionalTime(column.Type) {
			return fmt.Errorf(dialect.FractionalTime, "the column "+column.Name)
		}
	}
	return nil
}

// canonical returns a statement in a form in which layout and comments do not count.
func canonical(statement string) string {
	if parsed, err := sql.Parse(statement); err == nil {
		return parsed[0].Canonical()
	}
	return statement
}

func (s *splitter) dialectInput(def *catalog.QueryDefinition) dialect.Input {
	in := dialect.Input{SQL: def.SQL, Functions: s.planner.FunctionsIn(def.Zone), GoFunctions: s.goFunctions}
	in.Catalog = new(catalog.Relation).Sources(def.Visible, def.Scope.Finding(s.find))
	in.IsDirect = func(name string) bool {
		return s.relation(name) != nil && slices.ContainsFunc(timedTables(s.relation(name)), s.readsDirectly)
	}
	return in
}

func (v *jobView) statement(query string) string {
	names := slices.Clone(v.input.Names)
	for _, key := range v.input.Keys {
		names = append(names, key.Name())
	}
	return fmt.Sprintf("CREATE TEMPORARY VIEW %s (%s) AS\n%s", row.QuoteName(v.Name), catalog.QuoteAll(names), query)
}

// supplyKeys makes the tables and views that a query reads supply the collation keys that it compares.
func (s *splitter) supplyKeys(out dialect.Output) error {
	for _, name := range out.Reads {
		for _, key := range out.Keys[name] {
			if err := s.supplyKey(name, key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *splitter) supplyKey(name string, key replica.CollationKey) error {
	if view := s.views[name]; view != nil {
		if slices.ContainsFunc(view.input.Keys, key.Same) {
			return nil
		}
		view.input.Keys = append(view.input.Keys, key)
		out, err := dialect.Flink(view.input)
		if err != nil {
			return fmt.Errorf("in the view %s: %s", name, problem.From(err, problem.Unsupported).Detail)
		}
		s.Job.Views[view.index] = view.statement(out.SQL)
		return s.supplyKeys(out)
	}
	topic := s.inputs[name].topic
	if topic == nil || !slices.Contains(row.Names(topic.Schema.Columns), key.Column) {
		return fmt.Errorf("it compares %s of %s under MySQL's collation, which needs a key that only the replicas can add, "+
			"and the job does not get that column from them; to compare exactly, write CAST(column AS STRING) for the MySQL column", key.Column, name)
	}
	if !slices.ContainsFunc(topic.Keys, key.Same) {
		topic.Keys = append(topic.Keys, key)
		need(topic, key.String())
	}
	for _, c := range s.inputs[name].Source.Columns {
		if own := c.Expr.Type().Collation; c.Name == key.Column && own != nil {
			topic.Collations[c.Name] = own.Name
		}
	}
	return nil
}

// failing lists those of some columns of a table that the replicas compute, and that can fail.
func failing(r *catalog.Relation, columns []string) (names []string) {
	for _, c := range r.Source.Columns {
		if c.Expr.CanFail() && !c.Expr.Volatile() && c.Role != plan.EventTime && slices.Contains(columns, c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}

// withoutFailures returns the name of a view of the job that has a table's rows, less those on which any of some columns has failed.
func (s *splitter) withoutFailures(table *catalog.Relation, columns []string) string {
	failing := failing(table, columns)
	if failing == nil || s.readsDirectly(table) {
		return table.Name
	}
	name := generatedPrefix + "valid_" + table.Name + "_" + replica.Digest(failing...)[:8]
	if !s.inJob[name] {
		for i, column := range failing {
			failing[i] = row.QuoteName(replica.FailureMark(column)) + " IS NULL"
		}
		s.inJob[name] = true
		s.Job.Views = append(s.Job.Views, fmt.Sprintf("CREATE TEMPORARY VIEW %s AS\nSELECT * FROM %s WHERE %s",
			row.QuoteName(name), row.QuoteName(table.Name), strings.Join(failing, " AND ")))
	}
	return name
}

// needComputed notes the computed columns that a query names, if the replicas compute them.
func (s *splitter) needComputed(input *jobInput, columns []string) error {
	if input == nil || input.topic == nil {
		return nil
	}
	for _, name := range failing(input.Relation, columns) {
		if input.Kind != catalog.Stream {
			return fmt.Errorf("the computed column %s of %s can fail, and the job would not know; write its expression in the query", name, input.Name)
		}
		if !slices.Contains(input.topic.Checked, name) {
			input.topic.Checked = append(input.topic.Checked, name)
		}
	}
	for name, text := range input.Computed() {
		isInTopic := slices.Contains(row.Names(input.topic.Schema.Columns), name)
		if isInTopic && slices.Contains(columns, name) {
			need(input.topic, describeComputed(name, text))
		}
	}
	return nil
}

// checkOrder ensures that a query which depends on the order of its rows gets them in the order of their posts.
func (s *splitter) checkOrder(view *catalog.Relation, reads []string) error {
	construct, straight := view.Query.OrderDependence()
	if construct == "" {
		return nil
	}
	if !straight {
		return fmt.Errorf("its %s depends on the order in which rows arrive, which Flink keeps only straight from one event stream; "+
			"put it before any live join, UNION or GROUP BY, or use what needs no order, such as MAX, COLLECT, or ROW_NUMBER by a column", construct)
	}
	for _, name := range reads {
		s.keepInOrder(s.relation(name))
	}
	return nil
}

// keepInOrder keeps the order of posts in the topics by which a table or view gets its events.
func (s *splitter) keepInOrder(r *catalog.Relation) {
	if input := s.inputs[r.Name]; input != nil {
		if input.topic != nil && !input.topic.Schema.Keyed() {
			input.topic.Ordered = true
			need(input.topic, replica.InOrder)
		}
	} else if view := s.views[r.Name]; view != nil {
		for _, name := range view.reads {
			s.keepInOrder(s.relation(name))
		}
	}
}

// checkExpiry refuses a state TTL under which Flink would forget more than one server does, or take a key for unique that is not.
func (s *splitter) checkExpiry(view *catalog.Relation) error {
	if what := view.Query.ExpiredTooSoon(); what != "" {
		advice := "take the STATE_TTL hint off that input"
		if view.Statement.TTL > 0 {
			advice = fmt.Sprintf("leave out '%s', and give the queries that can have a TTL a hint, as in SELECT /*+ STATE_TTL('orders' = '1 d') */", catalog.StateTTLKey)
		}
		return fmt.Errorf("under a state TTL, Flink would also forget %s; %s", what, advice)
	}
	keys := view.Query.ExpiringKeys()
	if keys != nil && !keys.Last {
		return expiringKeysFault(keys)
	}
	// The generated view of an INSERT is not shown, and its sink keeps the rows that expire, as it does on one server.
	if !s.Generated[view.Name] {
		if keys != nil {
			return expiredRowsFault("within an INSERT into an 'upsert-kafka' sink with the same key")
		}
		if view.Query.LosesRows() {
			return expiredRowsFault("within an INSERT, or as a subquery of an aggregate")
		}
	}
	for _, ttl := range view.Query.Lifetimes() {
		s.Job.ShortestTTL = min(cmp.Or(s.Job.ShortestTTL, ttl), ttl)
	}
	return nil
}

func expiredRowsFault(where string) error {
	return fmt.Errorf("its rows expire under a state TTL, but Flink sends no word of that, so the replicas would show them for ever; "+
		"take that TTL off, or write its query %s", where)
}

// checkExpiryInto refuses rows whose keys expire to a sink that would need word of a key's earlier row.
func checkExpiryInto(sink, view *catalog.Relation, unique bool) error {
	keys := view.Query.ExpiringKeys()
	if keys == nil || !IsOnKafka(sink) || (isUpsertTopic(sink) && unique) || len(sink.Declared.Key) == 0 {
		return nil
	}
	return expiringKeysFault(keys)
}

func expiringKeysFault(keys *plan.ExpiringKeys) error {
	return fmt.Errorf("it reads the rows of a %s, whose keys expire under a state TTL, and Flink would go wrong when one comes back; "+
		"take that TTL off, or INSERT those rows straight into an 'upsert-kafka' sink with the same key", keys.Clause)
}

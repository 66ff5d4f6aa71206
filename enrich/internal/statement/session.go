package statement

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// A Session is one run of the scripts of one transaction.
type Session struct {
	Draft    *build.Draft
	Executor *Executor
	db       *commit.DB
	parsedScript
	settings
	databases databases
	// batch marks a script that is run to its end.
	batch bool
	// overtaken says that another script was published while its SELECT was planned. It then starts with a whole snapshot.
	overtaken bool
	// then, if set, runs after the statements.
	then func(*Session) (changed bool, err error)
	application
	// tries is that of its last draft.
	tries build.Tries

	Results   []Result
	done      Preview // the outcome, once the scripts are committed
	ran       []ranStatement
	postponed []postponedSelect
	written   []build.Effect // what each VALUES does
	missing   string         // the name that last failed to resolve

	created  map[string]bool // the names that this script has defined
	inserted map[string]int  // for each sink that it has given an INSERT, how many DROPs came before that
	planning map[string]bool // the queries being planned, against cycles
}

// An application is what a session needs only for named scripts.
type application struct {
	described description
	soFar     map[string]*tableSoFar // by name in lower case
	inference *inference
	// consented names the queries that may lose rows when they are planned again.
	consented map[string]bool

	records        records
	oneShots       []sql.Statement // those that the records will list
	changedRecords map[string][]byte
	leftBehind     []build.Effect
}

// A ranStatement is one that has run, the name of what it acted on, and the index of its result.
type ranStatement struct {
	statement sql.Statement
	name      string
	result    int
}

func (x *Executor) newSession(scripts ...Script) *Session {
	s := &Session{Executor: x, db: x.DB, parsedScript: parsedScript{scripts: scripts}}
	s.inference = newInference()
	if len(scripts) > 0 {
		s.Script = scripts[0]
	}
	return s
}

// begin starts the session's draft, which the caller must end.
func (s *Session) begin(ctx context.Context, purpose build.Purpose) (err error) {
	s.created, s.inserted, s.planning = map[string]bool{}, map[string]int{}, map[string]bool{}
	s.soFar, s.consented, s.changedRecords = map[string]*tableSoFar{}, map[string]bool{}, map[string][]byte{}
	s.Draft, err = build.Begin(ctx, s.db, s.Executor.Links, purpose, s.tries, func(tx *commit.ReadTx) {
		s.databases.load(tx)
		if s.isDeclarative() {
			s.records.load(tx)
		}
	})
	if err != nil {
		return err
	}
	s.Draft.Declarative, s.Draft.IsCurrent = s.isDeclarative(), s.isCurrent
	s.Draft.InsertsLater, s.Draft.AsksForCurrentRows = s.insertsLater, s.asksForCurrentRows
	return nil
}

// isCurrent reports whether no other script has changed the databases, or the records that this one goes by.
func (s *Session) isCurrent(tx *commit.ReadTx) bool {
	return bytes.Equal(s.databases.stored, tx.Get(catalog.ScriptsMap, []byte(databasesKey))) &&
		(!s.isDeclarative() || maps.EqualFunc(s.records.stored, storedRecords(tx), bytes.Equal))
}

func (s *Session) exec(ctx context.Context) error {
	return s.retryAfterBacklogs(ctx, func() error { return s.db.UseUntilClosed(ctx, s.execOnce) })
}

// retryAfterBacklogs runs the session, and runs it again from its present state whenever a backlog, a
// new catalog, a busy pipeline or another script was in its way.
func (s *Session) retryAfterBacklogs(ctx context.Context, run func() error) error {
	for initial := *s; ; *s = initial {
		err := run()
		if err == nil || s.Draft == nil {
			return err
		}
		initial.tries = s.Draft.Tries
		initial.overtaken = initial.overtaken || errors.Is(err, build.ErrCatalogChanged)
		if errors.Is(err, build.ErrCatalogChanged) || errors.Is(err, build.ErrStartAgain) {
			continue
		}
		if err := s.Draft.AwaitBacklog(ctx, err, maxSelectTime); err != nil {
			return err
		}
	}
}

// execOnce parses the script anew, since running it changes the syntax tree.
func (s *Session) execOnce(ctx context.Context) error {
	if s.Statements == nil {
		if err := s.parse(); err != nil {
			return err
		}
	}
	if err := s.transact(ctx, s.purpose(), s.runStatements); err != nil {
		return err
	}
	s.Draft.RunAfterCommit()
	s.done = s.outcome()
	return nil
}

func (s *Session) purpose() build.Purpose {
	switch {
	case s.isDeclarative() || s.then != nil || slices.ContainsFunc(s.Statements, ChangesAnything):
		return build.Writing
	case s.onlySelects() && !s.overtaken:
		return build.Selecting
	}
	return build.Reading
}

// transact begins the draft, lets work change it, and publishes it if work says that it has changed.
func (s *Session) transact(ctx context.Context, purpose build.Purpose, work func() (changed bool, err error)) error {
	writes := purpose == build.Writing
	if err := s.begin(ctx, purpose); err != nil {
		return err
	}
	defer s.Draft.End()
	return s.Draft.Run(func() error {
		if changed, err := work(); err != nil || !changed || !writes {
			return err
		}
		if err := s.replanStale(); err != nil {
			return err
		}
		if err := s.indexChangedKeys(); err != nil {
			return err
		}
		return s.Draft.Publish(func(tx *commit.Tx) { tx.Numbered(s.save) })
	})
}

func (s *Session) save(tx *commit.WriteTx) {
	s.databases.save(tx)
	for name, record := range s.changedRecords {
		tx.Put(catalog.ScriptsMap, []byte(name), record)
	}
}

func (s *Session) runStatements() (changed bool, err error) {
	if err := s.prepare(); err != nil {
		return false, err
	}
	for position := range s.Statements {
		if err := s.runAt(position); err != nil {
			return false, err
		}
	}
	if s.then != nil {
		if changed, err = s.then(s); err != nil {
			return false, err
		}
	}
	err = s.finish()
	return changed || len(s.ran) > 0 || len(s.changedRecords) > 0, err
}

// runAt runs one statement, and adds its result.
func (s *Session) runAt(position int) error {
	s.enter(position)
	statement, index := s.Statements[position], len(s.Results)
	s.Results = append(s.Results, Result{File: s.Script.Name})
	result := &s.Results[index]
	if err := cmp.Or(s.run(statement, result), s.Draft.Refusal); err != nil {
		return s.placeAt(statement, err)
	}
	switch {
	case !result.kept:
		s.ran = append(s.ran, ranStatement{statement, result.Name, index})
	case result.hasNote:
		result.Statement = ""
	default:
		s.Results = s.Results[:index]
	}
	return nil
}

// enter moves on to a statement. Each script starts with nothing set.
func (s *Session) enter(position int) {
	file := s.stepOf(s.Statements[position]).file
	if position == 0 || file != s.step().file {
		s.extendConsent()
		s.Script, s.settings = s.scripts[file], settings{secrets: map[string]string{}}
		s.Draft.ForceRebuild = s.Script.ForceRebuild
	}
	s.position = position
}

// finish follows the last statement. It brings the queries downstream up to date, and has the catalog admitted.
func (s *Session) finish() error {
	s.position = len(s.Statements)
	if err := s.replanStale(); err != nil {
		return err
	}
	for _, name := range s.Draft.Names() {
		if err := s.Executor.Policy.AdmitRelation(s.Script, s.Draft.Relations[name]); err != nil {
			return s.placeAt(s.lastActOn(name), err)
		}
	}
	if s.isDeclarative() {
		return s.updateRecords()
	}
	return nil
}

// lastActOn returns the last statement that acted on a relation, or nil.
func (s *Session) lastActOn(name string) sql.Statement {
	for _, ran := range slices.Backward(s.ran) {
		if r := s.Draft.Match(ran.name); r != nil && r.Name == name {
			return ran.statement
		}
	}
	return nil
}

// PlaceOf returns where the script last acted on a relation, if it did.
func (s *Session) PlaceOf(name string) sql.Pos {
	if statement := s.lastActOn(name); statement != nil {
		return statement.Position()
	}
	return sql.Pos{}
}

// placeAt gives a refusal the script and the position of a statement, which may be nil, unless it has its own.
func (s *Session) placeAt(statement sql.Statement, err error) error {
	if statement == nil {
		return err
	}
	return inFile(s.scripts[s.stepOf(statement).file].Name, Placed(statement.Position(), err))
}

func inFile(name string, err error) error {
	if known := problem.From(err, ""); known.Code != "" && name != "" {
		return known.In(name)
	}
	return err
}

// Placed gives a refusal a position in the script, unless it has one.
func Placed(at sql.Pos, err error) error {
	known := problem.From(err, "")
	if known.Code == "" || known.Column > 0 {
		return err
	}
	return known.At(at.Line, at.Column)
}

func (s *Session) run(statement sql.Statement, result *Result) error {
	warnings, err := s.checkHints(statement)
	if err == nil && s.isDeclarative() {
		err = s.apply(statement, result)
	} else if err == nil {
		err = s.dispatch(statement, result)
	}
	result.warn(warnings...)
	return err
}

func (s *Session) dispatch(statement sql.Statement, result *Result) error {
	switch stmt := statement.(type) {
	case *sql.CreateTable:
		return s.createTable(stmt, result)
	case *sql.CreateView:
		return s.createView(stmt, result)
	case *sql.CreateIndex:
		return s.createIndex(stmt, result)
	case *sql.Insert:
		return s.insert(stmt, result)
	case *sql.Alter:
		return s.alter(stmt, result)
	case *sql.Rebuild:
		return s.rebuild(stmt, result)
	case *sql.Erase:
		return s.erase(stmt, result)
	case *sql.Drop:
		return s.drop(stmt, result)
	case *sql.QueryStatement:
		return s.selectOnce(stmt, result)
	case *sql.Show:
		return s.show(stmt, result)
	case *sql.ShowCreate:
		return s.showCreate(stmt, result)
	case *sql.Describe:
		return s.describe(stmt, result)
	case *sql.Explain:
		return s.explain(stmt, result)
	case *sql.Set:
		return s.set(stmt, result)
	case *sql.Reset:
		return s.reset(stmt, result)
	case *sql.CreateMonitor:
		return s.createMonitor(stmt, result)
	case *sql.CreateNamespace:
		return s.createNamespace(stmt, result)
	case *sql.Use:
		return s.use(stmt, result)
	default:
		return unsupported(stmt.Position(), "this statement")
	}
}

func unsupported(at sql.Pos, feature string) error {
	return at.Errorf(problem.Unsupported, "%s is not supported", feature)
}

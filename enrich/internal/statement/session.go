package statement

import (
	"cmp"
	"context"
	"slices"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// A Session is one run of one script.
type Session struct {
	Draft    *build.Draft
	Executor *Executor
	db       *commit.DB
	parsedScript
	settings
	databases databases
	// batch marks a script that is run to its end.
	batch bool

	Results   []Result
	ran       []ranStatement
	postponed []postponedSelect
	written   []build.Effect // what each VALUES would do, in a check
	missing   string         // the name that last failed to resolve

	created  map[string]bool // the names that this script has defined
	inserted map[string]int  // for each sink that it has given an INSERT, how many DROPs came before that
	planning map[string]bool // the queries being planned, against cycles
}

// A ranStatement is the place of a statement that has run, and the name of what it acted on.
type ranStatement struct {
	name string
	at   sql.Pos
}

func (x *Executor) newSession(script Script) *Session {
	return &Session{Executor: x, db: x.DB, parsedScript: parsedScript{Script: script}}
}

// begin starts the session's draft, which the caller must end.
func (s *Session) begin(ctx context.Context) {
	s.created, s.inserted, s.planning = map[string]bool{}, map[string]int{}, map[string]bool{}
	s.Draft = build.Begin(ctx, s.db, s.Executor.Links, func(tx *commit.ReadTx) {
		s.databases.load(tx)
		s.loadApplied(tx)
	})
	s.Draft.InsertsLater, s.Draft.AsksForCurrentRows = s.insertsLater, s.asksForCurrentRows
}

func (s *Session) exec(ctx context.Context) error {
	return s.retryAfterBacklogs(ctx, func() error { return s.db.UseUntilClosed(ctx, s.execOnce) })
}

// retryAfterBacklogs runs the session, and runs it again from its present state whenever a backlog was in its way.
func (s *Session) retryAfterBacklogs(ctx context.Context, run func() error) error {
	for initial := *s; ; *s = initial {
		err := run()
		if err == nil || s.Draft == nil {
			return err
		}
		if err := s.Draft.AwaitBacklog(ctx, err, maxSelectTime); err != nil {
			return err
		}
	}
}

// execOnce parses the script anew, since running it changes the syntax tree.
func (s *Session) execOnce(ctx context.Context) (err error) {
	if s.Statements == nil {
		if s.Statements, err = sql.Parse(s.Script.SQL); err != nil {
			return err
		}
	}
	if err := s.transact(ctx, slices.ContainsFunc(s.Statements, ChangesAnything), s.runStatements); err != nil {
		return err
	}
	s.Draft.RunAfterCommit()
	return nil
}

// transact begins the draft, lets work change it, and publishes it if work says that it has changed.
func (s *Session) transact(ctx context.Context, writes bool, work func() (changed bool, err error)) error {
	if writes {
		if err := s.db.Defining.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.db.Defining.Release(1)
	}
	s.begin(ctx)
	defer s.Draft.End()
	if changed, err := work(); err != nil || !changed || !writes {
		return err
	}
	if err := s.replanStale(); err != nil {
		return err
	}
	return s.Draft.Publish(func(tx *commit.WriteTx) {
		s.databases.save(tx)
		if s.Script.Name != "" {
			tx.Put(catalog.ScriptsMap, []byte(s.Script.Name), catalog.MustMarshal(s.fingerprints()))
		}
	})
}

func (s *Session) runStatements() (changed bool, err error) {
	s.prepare()
	if err := s.Executor.Policy.AdmitStatements(s.Script, s.Statements); err != nil {
		return false, err
	}
	if s.isUnchanged() {
		return false, s.admitRelations()
	}
	for i, statement := range s.Statements {
		s.position = i
		if s.alreadyApplied(i) {
			continue
		}
		s.Results = append(s.Results, Result{})
		if err := cmp.Or(s.run(statement, &s.Results[len(s.Results)-1]), s.Draft.Refusal); err != nil {
			return false, Placed(statement.Position(), err)
		}
	}
	return true, s.admitRelations()
}

func (s *Session) admitRelations() error {
	for _, name := range s.Draft.Names() {
		if err := s.Executor.Policy.AdmitRelation(s.Script, s.Draft.Relations[name]); err != nil {
			return Placed(s.PlaceOf(name), err)
		}
	}
	return nil
}

// PlaceOf returns where the script last acted on a relation, if it did.
func (s *Session) PlaceOf(name string) sql.Pos {
	for _, ran := range slices.Backward(s.ran) {
		if r := s.Draft.Match(ran.name); r != nil && r.Name == name {
			return ran.at
		}
	}
	return sql.Pos{}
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
	defer func() { s.ran = append(s.ran, ranStatement{result.Name, statement.Position()}) }()
	warnings, err := s.checkHints(statement)
	if err == nil {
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

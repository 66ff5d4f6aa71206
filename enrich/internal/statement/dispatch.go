package statement

import (
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

func (s *Session) run(statement sql.Statement, result *Result) error {
	defer func() { s.ran = append(s.ran, ranStatement{result.Name, statement.Position()}) }()
	warnings, err := s.checkHints(statement)
	if err == nil {
		err = s.dispatch(statement, result)
	}
	result.Warnings = append(result.Warnings, warnings...)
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

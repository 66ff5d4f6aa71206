package mysql

import (
	"log/slog"
	"sync"

	"github.com/go-sql-driver/mysql"

	mysqlsink "github.com/joinery/joinery/changelog/mysql"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
)

// newSink returns what writes to the table, over a connection of its own, or nil for a query.
func (t *table) newSink(def connector.Definition, at jdbc.Endpoint, logger *slog.Logger) (connector.Sink, error) {
	if t.name == "" {
		return nil, nil
	}
	config := driverConfig(at, logger)
	config.InterpolateParams, config.MaxAllowedPacket = true, 0 // 0 asks the server
	config.ClientFoundRows = true
	inner, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	sessions := sessionConnector{inner, at.ConnectTimeout, new(sync.Map), []string{mysqlsink.SessionSetup}}
	return mysqlsink.New(def, mysqlsink.Target{Database: t.database, Name: t.name, Connector: sessions, Explain: t.explainWrite}), nil
}

func (t *table) explainWrite(err error) error {
	if answer := serverError(err); answer.Number != 0 {
		return problem.New(problem.SourceFailed, "cannot write to %s at %s: %s", t.label, t.server.at.Address, answer.Message)
	}
	return t.explainConnection(err, "write to")
}

package enrich

import (
	"context"
	"errors"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/upkeep"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Manual is an Engine for tests, in which nothing depends on the real time or on the environment.
// Timers fire and state expires only in Tick, and the log is never trimmed.
type Manual struct{ Engine }

// OpenManual is Open for a Manual engine, whose variables are filled in by substitute.
func OpenManual(config Config, substitute link.Substitution) (*Manual, error) {
	parts, err := engine.Load(config)
	if err != nil {
		return nil, err
	}
	parts.Manual, parts.Links.Substitute = true, substitute
	if err := parts.Start(); err != nil {
		return nil, err
	}
	return &Manual{Engine{parts}}, nil
}

// Tick does what is due by Config.Now, and waits until the sinks have every change.
func (m *Manual) Tick(ctx context.Context) error {
	db := m.parts.DB
	err := db.Use(func() error {
		return errors.Join(db.FireTimers(ctx, operator.Ticking), upkeep.ExpireState(ctx, db))
	})
	if err != nil {
		return err
	}
	return m.parts.AwaitSinks(ctx, 0)
}

// StoredSchema describes an existing table or sink as its connector sees it, with no computed columns.
func (m *Manual) StoredSchema(name string) *row.Schema {
	return m.parts.DB.Catalog().Named(name).Stored
}

// IsElsewhere reports whether the rows of an existing relation are in another system, as those of a sink or a remote table are.
func (m *Manual) IsElsewhere(name string) bool {
	kind := m.parts.DB.Catalog().Named(name).Kind
	return kind == catalog.Sink || kind == catalog.Remote
}

// ParseColumns reads stored columns and their key, as they are written between the parentheses of a CREATE TABLE.
func ParseColumns(list string) (row.Schema, error) {
	statements, err := sql.Parse("CREATE TABLE t (" + list + "\n)")
	if err != nil {
		return row.Schema{}, err
	}
	table, def := statements[0].(*sql.CreateTable), catalog.Definition{Name: "the list"}
	if err := def.AddColumns(table.Columns); err != nil {
		return row.Schema{}, err
	}
	if len(statements) > 1 || table.Watermark != nil || len(def.Declared.Columns) < len(table.Columns) || len(def.MetadataKeys()) > 0 {
		return row.Schema{}, problem.New(problem.BadSQL, "the list may have only stored columns and a PRIMARY KEY")
	}
	err = def.SetKey(table.PrimaryKey)
	return def.Declared, err
}

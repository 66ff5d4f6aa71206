package replicated

import (
	"cmp"
	"context"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/split"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// isRecorded reports whether r is a table over a Kafka topic of plain events, in either role.
func isRecorded(r *catalog.Relation) bool {
	if !split.IsOnKafka(r) || r.Stored.Keyed() {
		return false
	}
	return r.Kind == catalog.Stream || (r.Link.Traits.Consumable && r.Link.Traits.SinkMode == changelog.Append)
}

// Recording returns the way to read the whole fleet's rows of a table or view that is kept in Kafka.
// It is nil for any other, which has a Reader.
func (e *Engine) Recording(kind catalog.Class, name string) (read.Info, replica.Recording) {
	r := e.DB.Catalog().Named(name)
	if r == nil || (kind == catalog.ClassView) != (r.Kind == catalog.View) {
		return read.Info{}, nil
	}
	kept := cmp.Or(e.split.OnFlink[r.Name].Result, r.Name)
	if topic := e.split.Topics[kept]; topic != nil && !topic.Schema.Keyed() {
		return e.describe(r), e.role.Edge.Recording(kept)
	}
	if isRecorded(r) {
		return e.describe(r), tableRecording{e, r}
	}
	return read.Info{}, nil
}

// AwaitBacklog waits until a table that a topic feeds has read that to where it ended at the start. It fails if the source does.
func (e *Engine) AwaitBacklog(ctx context.Context, name string) error {
	return link.AwaitLoaded(ctx, e.DB, 0, link.LookingUp, func(c *catalog.Catalog) *catalog.Relation {
		if table := c.Named(name); table != nil && table.IsLoading() {
			return table
		}
		return nil
	})
}

// tableRecording reads the topic of one of the script's own tables.
type tableRecording struct {
	e     *Engine
	table *catalog.Relation
}

func (t tableRecording) Play(ctx context.Context, _ *row.Schema, from replica.Start) (replica.Tape, error) {
	def := t.table.Definition
	def.Consumed = true
	l, _, err := t.e.Links.Connect(&def)
	if err != nil {
		return nil, problem.New(problem.BadRequest, "%s cannot be read: %s", def.Name, problem.From(err, "").Detail)
	}
	defer link.Close(l)
	recording, ok := l.Source.(replica.Recording)
	if !ok {
		return nil, problem.New(problem.BadRequest, "%s cannot be read back", def.Name)
	}
	tape, err := recording.Play(ctx, t.table.Stored, from)
	if err != nil {
		return nil, l.SafeError(err, problem.SourceFailed)
	}
	return &shownTape{Tape: tape, reader: t.table.Output, link: l}, nil
}

// shownTape adds a table's computed columns.
type shownTape struct {
	replica.Tape
	reader  *catalog.Output
	link    *catalog.Link
	context expr.Context
}

func (t *shownTape) Next(ctx context.Context, limit int) ([][]row.Value, error) {
	rows, err := t.Tape.Next(ctx, limit)
	if err != nil {
		return nil, t.link.SafeError(err, problem.SourceFailed)
	}
	for i, stored := range rows {
		rows[i] = t.reader.Show(&t.context, stored)
	}
	return rows, nil
}

package pipetest

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/pipetest/internal/fixture"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
	"github.com/joinery/joinery/row"
)

// A writable is a table as a test changes it, whatever its connector.
type writable struct {
	schema *row.Schema
	rows   func() ([][]row.Value, error)
	// write removes rows that the table has, and adds others, which replace those with their keys.
	write func(removed, added [][]row.Value) error
}

// isWrittenTo reports whether rows are sent to a table, as opposed to the engine asking for them.
func (r *run) isWrittenTo(info enrich.Info) bool {
	return info.Kind == enrich.KindTable && (info.Connector == "http" || info.Connector == "" || r.fixtures.IsSource(info))
}

func (r *run) isStream(info enrich.Info) bool { return r.isWrittenTo(info) && info.AppendOnly }

func (r *run) writable(info enrich.Info) (table writable, err error) {
	standIn := r.fixtures.Table(info.Name)
	switch {
	case info.Kind == enrich.KindView:
		return table, fmt.Errorf("%s is a view; change a table that it reads", info.Name)
	case info.Kind == enrich.KindSink:
		return table, fmt.Errorf("%s is a sink, or a table that no query reads; change a table that the pipeline reads", info.Name)
	case !r.isWrittenTo(info):
		return r.dimension(info, standIn)
	case r.fixtures.IsSource(info):
		table.schema = standIn.Schema()
		table.write = func(removed, added [][]row.Value) error { return standIn.Send(r.ctx, removed, added) }
	default:
		table.schema, err = r.engine.EventSchema(info.Name)
		table.write = func(removed, added [][]row.Value) error {
			if err := r.post(info.Name, removed, true); err != nil {
				return err
			}
			return r.post(info.Name, added, false)
		}
	}
	table.rows = func() ([][]row.Value, error) {
		rows, err := r.rowsOf(info)
		if err != nil {
			return nil, err
		}
		return fixture.Convert(rows, info.Schema.Columns, table.schema.Columns)
	}
	return table, err
}

// dimension changes the rows in the other system, and then refreshes the table.
func (r *run) dimension(info enrich.Info, standIn *fixture.Table) (writable, error) {
	if !info.Refreshable {
		return writable{}, fmt.Errorf("%s is read only once, so it would not see this change; give its rows with \"table\" at the start of the case", info.Name)
	}
	if _, err := standIn.Rows(r.engine.StoredSchema(info.Name)); err != nil {
		return writable{}, err
	}
	return writable{
		schema: standIn.Schema(),
		rows:   func() ([][]row.Value, error) { return standIn.Rows(standIn.Schema()) },
		write: func(removed, added [][]row.Value) error {
			standIn.Change(removed, added)
			_, err := r.engine.Refresh(r.ctx, info.Name, true)
			return err
		},
	}, nil
}

func (r *run) post(table string, rows [][]row.Value, remove bool) error {
	if len(rows) == 0 {
		return nil
	}
	_, err := r.engine.Post(r.ctx, enrich.Post{Table: table, Delete: remove, Decode: func(_ *row.Schema, into *row.Batch) error {
		for _, values := range rows {
			into.Append(values, 1)
		}
		return nil
	}})
	return err
}

// write carries out a post, an update or a delete, as one transaction.
func (r *run) write(step testfile.Step) error {
	info, err := r.find(step.Name)
	if err != nil {
		return err
	}
	table, err := r.writable(info)
	if err != nil {
		return err
	}
	if step.Verb == testfile.Post {
		rows, err := step.Rows.Read(table.schema)
		if err != nil {
			return err
		}
		return table.write(nil, valuesOf(rows))
	}
	if r.isStream(info) {
		return fmt.Errorf("%s is a stream, whose events cannot be updated or deleted", info.Name)
	}
	parts, err := step.Rows.ReadParts(table.schema.Columns)
	if err != nil {
		return err
	}
	current, err := table.rows()
	if err != nil {
		return err
	}
	if step.Verb == testfile.Update {
		return table.update(current, parts)
	}
	return table.delete(current, parts)
}

func valuesOf(rows []testfile.Row) (values [][]row.Value) {
	for _, r := range rows {
		values = append(values, r.Values)
	}
	return values
}

// update gives the columns that each part names to the row with its key.
func (t writable) update(current [][]row.Value, parts []testfile.Row) error {
	columns, key := t.schema.Columns, t.schema.Key
	if !t.schema.Keyed() {
		return parts[0].Errorf("the table has no primary key by which to find this row; delete the old row, and post the new one")
	}
	byKey := map[string][]row.Value{}
	for _, values := range current {
		byKey[fixture.Key(columns, values, key)] = values
	}
	var updated [][]row.Value
	for _, part := range parts {
		if i := slices.IndexFunc(key, func(c int) bool { return !slices.Contains(part.Named, c) }); i >= 0 {
			return part.Errorf("an update finds its row by the primary key, so it needs the column %s", columns[key[i]].Name)
		}
		id := fixture.Key(columns, part.Values, key)
		if byKey[id] == nil {
			return part.Errorf("no row has this key; \"post\" adds one")
		}
		values := slices.Clone(byKey[id])
		for _, c := range part.Named {
			if columns[c].Type.NotNull && part.Values[c].IsNull() {
				return part.Errorf("%s is NOT NULL", columns[c].Name)
			}
			values[c] = part.Values[c]
		}
		byKey[id], updated = values, append(updated, values)
	}
	return t.write(nil, updated)
}

// delete removes every row that agrees with a part in the columns which that names.
func (t writable) delete(current [][]row.Value, parts []testfile.Row) error {
	var removed [][]row.Value
	for _, part := range parts {
		wanted, before := fixture.Key(t.schema.Columns, part.Values, part.Named), len(removed)
		current = slices.DeleteFunc(current, func(values []row.Value) bool {
			matches := fixture.Key(t.schema.Columns, values, part.Named) == wanted
			if matches {
				removed = append(removed, values)
			}
			return matches
		})
		if len(removed) == before {
			return part.Errorf("no row has these values, so there is nothing to delete")
		}
	}
	return t.write(removed, nil)
}

func (r *run) end(step testfile.Step) error {
	info, err := r.find(step.Name)
	if err != nil {
		return err
	}
	if !r.fixtures.IsSource(info) {
		return fmt.Errorf("%s has no source that could end", info.Name)
	}
	return r.fixtures.Table(info.Name).End(r.ctx)
}

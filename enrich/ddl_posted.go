package enrich

import (
	"slices"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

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
			return extended, "the new column " + column.Name + " is NOT NULL, which the stored rows cannot be"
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
	c.ID, c.shared, c.rows, c.RowsMap = c.previous.ID, c.previous.shared, c.previous.rows, c.previous.RowsMap
}

func (r *relation) holdsOnlyCopy() bool {
	return r.Kind == KindTable && !r.isDimension() && !r.isLookedUp()
}

// checkReplaceable refuses to replace a table whose rows have no other copy.
func (d *draft) checkReplaceable(previous *relation, reason string) error {
	if previous == nil || !previous.holdsOnlyCopy() {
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
	return problem.New(problem.BadSQL, "this change to %s would lose its stored rows, because %s. SHOW CREATE TABLE gives what it has now. "+
		"To delete the rows, first run %s CASCADE; in a --sql file, which runs each DROP once, add that line above this statement", table.Name, reason, dropStatement(table))
}

// definePosted defines a stream or a keyed table, whose rows are posted or come from a source.
func (d *draft) definePosted(c tableChange) error {
	schema, reason := c.Declared, "it was a "+string(KindSink)
	updates := schema.Keyed() || c.link.traits.Retracts
	if c.previous != nil && c.previous.holdsOnlyCopy() {
		switch extended, misfit := extend(c.previous.Schema, c.Declared); {
		case misfit != "":
			reason = misfit
		case updates == c.previous.isStream():
			reason = "only one of its old and new formats can retract rows"
		default:
			c.inherit()
			schema = extended
		}
	}
	if c.Consumed {
		d.afterCommit = append(d.afterCommit, c.link.awaitFirstTry)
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
	c.ID, c.shared = d.engine.store.NewID(), new(shared)
	if updates {
		c.rows = d.group.NewMap().Share()
		c.RowsMap = c.rows.ID()
	} else {
		b.rows = d.newSet()
	}
	d.engine.complete(c.relation, nil)
	return d.put(c.relation, b)
}

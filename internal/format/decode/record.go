package decode

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// record is how the columns of an event, or the fields of a ROW, are read.
type record struct {
	fields       []field
	exact, loose map[string]int // a name's field; NoColumn where a loose name fits several
	required     []int
	path         string // such as "items.", for naming ignored fields
	firstSlot    int
}

// field is how one value is read.
type field struct {
	name   string
	typ    *row.Type
	kind   row.Kind
	max    int64 // of an integer
	unread bool
	record *record // of a ROW
	key    *field  // of a MAP or MULTISET
	elem   *field  // of an ARRAY; a MAP's value, or a MULTISET's count
}

// NoColumn stands for the column of a name that matches none.
const NoColumn = -1

var countType = row.Type{Kind: row.KindInt, NotNull: true}

func (d *Decoder) compileRecord(columns []row.Column, path string) *record {
	rec := &record{exact: map[string]int{}, loose: map[string]int{}, path: path, firstSlot: d.slots}
	d.slots += 1 + len(columns) + unknownSlots
	for i := range columns {
		name, t := columns[i].Name, &columns[i].Type
		rec.fields = append(rec.fields, *d.compileField(name, t, path+name+"."))
		rec.exact[name] = i
		folded := LooseName(name)
		if _, taken := rec.loose[folded]; taken {
			rec.loose[folded] = NoColumn
		} else {
			rec.loose[folded] = i
		}
		if t.NotNull {
			rec.required = append(rec.required, i)
		}
	}
	return rec
}

func (d *Decoder) compileField(name string, t *row.Type, path string) *field {
	f := &field{name: name, typ: t, kind: t.Kind}
	switch {
	case t.Kind.IsInteger():
		f.max = codec.MaxInteger(t.Kind)
	case t.Kind == row.KindRow:
		f.record = d.compileRecord(t.Fields, path)
	case t.Kind == row.KindArray:
		f.elem = d.compileField("", t.Elem, path)
	case t.Kind == row.KindMap:
		f.key, f.elem = d.compileField("", t.Key, path), d.compileField("", t.Elem, path)
	case t.Kind == row.KindMultiset:
		f.key, f.elem = d.compileField("", t.Elem, path), d.compileField("", &countType, path)
	}
	return f
}

// only returns a record that knows the same names, but reads just the given columns.
func (rec *record) only(columns []int) *record {
	narrow := *rec
	narrow.fields, narrow.required = slices.Clone(rec.fields), columns
	for i := range narrow.fields {
		narrow.fields[i].unread = !slices.Contains(columns, i)
	}
	return &narrow
}

// complete reports whether values has everything that rec requires, and sets the fault if not.
func (r *Reader) complete(rec *record, values []row.Value) bool {
	for _, i := range rec.required {
		if values[i].IsNull() {
			r.Fail("a value is required, since it is NOT NULL or part of the key")
			r.inside("." + rec.fields[i].name)
			return false
		}
	}
	return true
}

// ColumnNames lists the first few columns, for an error.
func (r *Reader) ColumnNames() string {
	const most = 12
	names := row.Names(r.Columns)
	if len(names) > most {
		names = append(names[:most], "…")
	}
	return strings.Join(names, ", ")
}

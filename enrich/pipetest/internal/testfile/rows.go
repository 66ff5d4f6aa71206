package testfile

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Rows are rows as a test writes them. They get their values once the columns are known.
type Rows struct {
	// Place is that of their command.
	Place
	lines []line
	// file holds them, if it is set.
	file string
	// hasOps says that each starts with +I, -U, +U or -D.
	hasOps bool
}

// Row is one of them, read.
type Row struct {
	Place
	Op     changelog.Op
	Values []row.Value
	// Named lists the columns that it gives. The others are NULL.
	Named []int
}

func (c command) rows(file string) (Rows, error) {
	rows := Rows{Place: c.Place, lines: c.body}
	// In a table of one column, a command that is indented too far would pass for a row.
	for _, l := range c.body {
		if word, rest := firstWord(l.text); slices.Contains(commandWords, word) && rest != "" && !strings.ContainsAny(rest, "|,") {
			return rows, l.Errorf("this looks like a command, but is indented under line %d; if it is a value, put it in double quotes", c.Line)
		}
	}
	if file == "" {
		return rows, nil
	}
	if len(c.body) > 0 {
		return rows, c.body[0].Errorf("the rows come from %s, so none may be listed here", file)
	}
	rows.file = c.beside(file)
	return rows, nil
}

// IsEmpty reports whether there is at most a header.
func (r Rows) IsEmpty() bool {
	return r.file == "" && (len(r.lines) == 0 || !r.isJSON() && len(withoutRules(r.lines)) <= 1)
}

// Read reads rows that are to be stored, and so must have what the schema requires.
func (r Rows) Read(schema *row.Schema) ([]Row, error) {
	if r.file != "" {
		return r.readFromFile(schema)
	}
	objects, err := r.objects(schema.Columns)
	if err != nil {
		return nil, err
	}
	decoder, rows := decode.NewDecoder(schema), make([]Row, len(objects))
	for i, object := range objects {
		var batch row.Batch
		report, err := decoder.Decode(object.text, decode.Settings{NewParser: json.NewParser, Spell: noSettings, Sparse: true}, &batch)
		if err != nil {
			return nil, object.Errorf("%s", problem.From(err, problem.BadEvent).Detail)
		}
		if len(report.Ignored) > 0 {
			return nil, errUnknownColumn(object.Place, report.Ignored[0], schema.Columns)
		}
		rows[i] = object.Row
		rows[i].Values = batch.Row(0)
	}
	return rows, nil
}

// ReadParts reads rows that are compared with others. They may leave out any column, and no value may need rounding.
func (r Rows) ReadParts(columns []row.Column) ([]Row, error) {
	var loose, fine row.Schema
	for _, c := range columns {
		loose.Columns = append(loose.Columns, row.Column{Name: c.Name, Type: c.Type.Nullable()})
		fine.Columns = append(fine.Columns, row.Column{Name: c.Name, Type: unrounded(c.Type.Nullable())})
	}
	rows, err := r.Read(&loose)
	if err != nil {
		return nil, err
	}
	written, err := r.Read(&fine)
	if err != nil {
		return nil, err
	}
	for i, read := range rows {
		if len(read.Named) == 0 {
			return nil, read.Errorf("this row names no column")
		}
		for c := range columns {
			if t := &columns[c].Type; wasRounded(t, read.Values[c], written[i].Values[c]) {
				return nil, read.Errorf("the value of %s has more digits than %s holds", columns[c].Name, t)
			}
		}
	}
	return rows, nil
}

// readFromFile reads a file as a post's body is read. Its rows name every column.
func (r Rows) readFromFile(schema *row.Schema) (rows []Row, err error) {
	format := registry.ByExtension(r.file)
	if format == nil {
		return nil, r.Errorf("the name of %s does not tell its format; end it with .csv, .tsv, .json or .ndjson", r.file)
	}
	content, err := readFile(r.file)
	if err != nil {
		return nil, r.Errorf("cannot read the rows: %v", err)
	}
	var batch row.Batch
	report, err := decode.NewDecoder(schema).Decode(content, decode.Settings{NewParser: format.NewParser, Spell: noSettings}, &batch)
	switch {
	case err != nil:
		cause := problem.From(err, problem.BadEvent)
		return nil, r.Errorf("%s: %s", Place{r.file, max(cause.Line, 1)}, cause.Detail)
	case len(report.Ignored) > 0:
		return nil, r.Errorf("%v", errUnknownColumn(Place{r.file, 1}, report.Ignored[0], schema.Columns))
	case batch.Len() == 0:
		return nil, r.Errorf("%s has no rows", r.file)
	}
	all := make([]int, len(schema.Columns))
	for c := range all {
		all[c] = c
	}
	for i := range batch.Len() {
		rows = append(rows, Row{Place: r.Place, Values: batch.Row(i), Named: all})
	}
	return rows, nil
}

func errUnknownColumn(at Place, name string, columns []row.Column) error {
	names := row.Names(columns)
	return at.Errorf("there is no column %q%s", name, problem.Suggest(name, names).Or("; the columns are "+strings.Join(names, ", ")))
}

// Named lists, in order, the columns that any of the rows gives.
func Named(rows []Row) (columns []int) {
	for _, r := range rows {
		for _, c := range r.Named {
			if !slices.Contains(columns, c) {
				columns = append(columns, c)
			}
		}
	}
	slices.Sort(columns)
	return columns
}

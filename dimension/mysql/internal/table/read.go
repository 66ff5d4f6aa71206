package table

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A batch is emitted on reaching either limit.
const (
	batchRows  = 1024
	batchBytes = 1 << 20
)

// Select returns the statement that reads the schema's columns of every row.
func (t *Source) Select(schema *row.Schema) string {
	names := row.Names(schema.Columns)
	for i, name := range names {
		names[i] = t.Expression(name)
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM " + t.From
}

// CopyRows fills two batches in turn, so that each stays valid until the next has been emitted.
func (t *Source) CopyRows(rows driver.Rows, schema *row.Schema, emit func(*row.Batch) error) error {
	// A column may have been altered since it was described, so the types of this result count.
	decoder, err := sqltype.NewDecoder(t.Label, sqltype.OfResult(rows), schema.Columns, t.Zone)
	if err != nil {
		return err
	}
	cells := make([]driver.Value, len(schema.Columns))
	batch, spare := &row.Batch{Width: len(cells)}, &row.Batch{}
	var spareMemory []byte
	for {
		// The driver gives io.EOF only for the server's end marker; a cut connection is another error.
		if err := rows.Next(cells); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := decoder.Decode(batch.Add(1), cells); err != nil {
			return err
		}
		if batch.Len() == batchRows || len(decoder.Memory) >= batchBytes {
			if err := emit(batch); err != nil {
				return err
			}
			batch, spare = spare, batch
			batch.Reset(len(cells))
			decoder.Memory, spareMemory = spareMemory[:0], decoder.Memory
		}
	}
	if batch.Len() == 0 {
		return nil
	}
	return emit(batch)
}

// NameDropped improves the error for a column that has gone.
func (t *Source) NameDropped(ctx context.Context, conn *mysqlconn.Conn, schema *row.Schema, cause error) error {
	if mysqlconn.Code(cause) != mysqlconn.CodeUnknownColumn {
		return cause
	}
	found, err := t.Columns(ctx, conn)
	if err != nil {
		return cause
	}
	for _, column := range schema.Columns {
		if t.metadata[column.Name] == "" && row.Match(found.Names(), column.Name) < 0 {
			return problem.New(problem.SourceFailed, "%s no longer has the column %s; restore it, or drop the table and create it again without it",
				t.Label, row.QuoteName(column.Name))
		}
	}
	return cause
}

// DecodeKey puts the parts of an encoded key in the given columns of values, and returns values.
func DecodeKey(values []row.Value, columns []int, key string) []row.Value {
	rest := []byte(key)
	for _, i := range columns {
		var size int
		values[i], size = row.DecodeValue(rest)
		rest = rest[size:]
	}
	return values
}

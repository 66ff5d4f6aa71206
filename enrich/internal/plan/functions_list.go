package plan

import (
	"errors"
	"fmt"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// valueType is the type of a result that is one of the first argument's values.
func (c *aggregateArgs) valueType() row.Type {
	t := c.args[0].Type().Nullable()
	t.Collation = nil
	return t
}

func bindPick(call *aggregateArgs) (row.Type, foldBuilder, error) {
	last, kept := call.name == "LAST_VALUE", call.sequence()
	kept.Finish = func(entries []row.Value) (row.Value, error) {
		switch {
		case len(entries) == 0:
			return row.Null, nil
		case last:
			return entries[len(entries)-1], nil
		default:
			return entries[0], nil
		}
	}
	return call.valueType(), func(b *builder, appendOnly bool) operator.Fold {
		if appendOnly {
			return &operator.Pick{Last: last}
		}
		return withEnds(kept)(b, appendOnly)
	}, nil
}

// withEnds builds a sequence whose result needs only its first entry and its last.
func withEnds(fold operator.Sequence) foldBuilder {
	return func(b *builder, _ bool) operator.Fold {
		own := fold
		own.Sorted = b.listTrees("arrivals")
		return &own
	}
}

func bindSingleValue(call *aggregateArgs) (row.Type, foldBuilder, error) {
	fold := call.sequence()
	fold.KeepNulls = true
	fold.Finish = func(entries []row.Value) (row.Value, error) {
		switch len(entries) {
		case 0:
			return row.Null, nil
		case 1:
			return entries[0], nil
		default:
			return row.Null, errors.New("SINGLE_VALUE got more than one row")
		}
	}
	return call.valueType(), withEnds(fold), nil
}

func bindArrayAgg(call *aggregateArgs) (row.Type, foldBuilder, error) {
	fold := call.sequence()
	fold.KeepNulls = call.nulls != ignoreNulls
	if !fold.KeepNulls {
		call.qualify(ignoreNulls)
	}
	fold.Finish = func(entries []row.Value) (row.Value, error) {
		if len(entries) == 0 {
			return row.Null, nil
		}
		var array []byte
		for i := 0; i < len(entries); i += fold.Arity {
			array = row.AppendValue(array, entries[i])
		}
		return row.Bytes(array), nil
	}
	return row.Type{Kind: row.KindArray, Elem: new(call.valueType())}, simply(fold), nil
}

// jsonMembers takes the ON NULL keyword off a call's arguments, and has the last of them written as JSON.
func (c *aggregateArgs) jsonMembers() (keepNulls bool, err error) {
	keepNulls, c.args = c.args[0].Keyword() == "NULL", c.args[1:]
	c.qualify(keepNulls)
	c.args[len(c.args)-1], err = expr.Apply("JSON_STRING", c.args[len(c.args)-1])
	return keepNulls, err
}

var jsonType = row.Type{Kind: row.StringType.Kind, NotNull: true}

// appendJSON adds a value that is JSON already, or NULL.
func appendJSON(text []byte, v row.Value) []byte {
	if v.IsNull() {
		return append(text, "null"...)
	}
	return append(text, v.Text()...)
}

func bindJSONArrayAgg(call *aggregateArgs) (row.Type, foldBuilder, error) {
	keepNulls, err := call.jsonMembers()
	fold := call.sequence()
	fold.KeepNulls = keepNulls
	fold.Finish = func(entries []row.Value) (row.Value, error) {
		text := []byte{'['}
		for i, entry := range entries {
			if i > 0 {
				text = append(text, ',')
			}
			text = appendJSON(text, entry)
		}
		return row.Bytes(append(text, ']')), nil
	}
	return jsonType, simply(fold), err
}

func bindJSONObjectAgg(call *aggregateArgs) (row.Type, foldBuilder, error) {
	keepNulls, err := call.jsonMembers()
	if !call.args[0].Type().Kind.IsText() {
		return jsonType, nil, call.mistyped("a key of text")
	}
	fold := call.sequence()
	fold.KeepNulls, fold.Order = true, operator.Order{{Type: row.StringType}}
	fold.Finish = func(entries []row.Value) (row.Value, error) { return jsonObject(entries, keepNulls) }
	return jsonType, simply(fold), err
}

// jsonObject writes keys and values that are in the order of the keys.
func jsonObject(entries []row.Value, keepNulls bool) (row.Value, error) {
	text, previous := []byte{'{'}, row.Null
	for ; len(entries) > 0; entries = entries[2:] {
		key, value := entries[0], entries[1]
		switch {
		case key.IsNull():
			return row.Null, errors.New("a key of JSON_OBJECTAGG is NULL")
		case value.IsNull() && !keepNulls:
			continue
		case key.Same(previous):
			return row.Null, fmt.Errorf("JSON_OBJECTAGG got the key %.100q twice", key.Text())
		case !previous.IsNull():
			text = append(text, ',')
		}
		text, previous = appendJSON(append(codec.AppendString(text, key.Text()), ':'), value), key
	}
	return row.Bytes(append(text, '}')), nil
}

package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// The query parameters of each operation, taken from the generated types so that they follow openapi.yaml.
var (
	eventsQuery    = queryOf[spec.PostEventsParams]()
	refreshQuery   = queryOf[spec.RefreshTableParams]()
	applyQuery     = queryOf[spec.ApplyScriptsParams]()
	resyncQuery    = queryOf[spec.ResyncSinkParams]()
	rowsQuery      = queryOf[spec.GetViewRowsParams]()
	changesQuery   = queryOf[spec.StreamViewChangesParams]()
	typedQuery     = queryOf[spec.GetTypedOpenAPIParams]()
	returningQuery = queryOf[spec.PostEventsReturningParams]()
	noQuery        query
)

type query struct {
	names []string
	kinds []reflect.Kind
}

func queryOf[Params any]() query {
	var q query
	for field := range reflect.TypeFor[Params]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("form"), ",")
		if name == "" {
			continue
		}
		if field.Type.Kind() == reflect.Pointer {
			field.Type = field.Type.Elem()
		}
		q.names, q.kinds = append(q.names, name), append(q.kinds, field.Type.Kind())
	}
	return q
}

// check refuses a query that the generated code would partly ignore.
func (q query) check(r *http.Request) error {
	_, err := q.parse(r)
	return err
}

// parse is check for a handler that needs the values.
func (q query) parse(r *http.Request) (url.Values, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, problem.New(problem.BadRequest, "the query cannot be read (%v); write %% as %%25 and ; as %%3B", err)
	}
	for name := range values {
		if slices.Contains(q.names, name) || name == tokenParameter && r.Method == http.MethodGet {
			continue
		}
		hint := problem.Suggest(name, q.names).Or("; this route takes " + cmp.Or(strings.Join(q.names, ", "), "none"))
		return nil, badValue(name, "unknown query parameter %s%s", codec.Quote(name), hint)
	}
	return values, nil
}

// badParameter rewords the generated code's complaint about a parameter that it could not bind.
func (s *server) badParameter(w http.ResponseWriter, r *http.Request, err error) {
	if repeated, ok := errors.AsType[*spec.TooManyValuesForParamError](err); ok {
		err = badValue(repeated.ParamName, "the header %s is repeated; send it once", repeated.ParamName)
	} else if invalid, ok := errors.AsType[*spec.InvalidParamFormatError](err); ok {
		err = unbound(invalid.ParamName, r.URL.Query()[invalid.ParamName])
	}
	s.fail(w, r, problem.From(err, problem.BadRequest))
}

func unbound(name string, values []string) error {
	if len(values) == 0 {
		return badValue(name, "%s is empty; give it a value", name)
	}
	if len(values) > 1 {
		return badValue(name, "the parameter %s is repeated; give it once", name)
	}
	wanted := "a whole number"
	for _, q := range []query{eventsQuery, refreshQuery, applyQuery, rowsQuery, changesQuery} {
		if i := slices.Index(q.names, name); i >= 0 && q.kinds[i] == reflect.Bool {
			wanted = "true or false"
		}
	}
	return badValue(name, "%s must be %s, not %s", name, wanted, codec.Quote(values[0]))
}

// oneOf checks an optional parameter against its choices.
func oneOf[T ~string](name string, value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return badValue(name, "%s must be %s, not %s", name, strings.Join(names, " or "), codec.Quote(string(value)))
}

// within checks an optional parameter against its range.
func within(name string, value *int, least, most int) error {
	if value == nil || least <= *value && *value <= most {
		return nil
	}
	return badValue(name, "%s must be from %d to %d, not %d", name, least, most, *value)
}

func checkNumbers(numbers spec.Numbers) error {
	return oneOf("numbers", numbers, spec.NumbersNumber, spec.NumbersString)
}

func styleOf(numbers spec.Numbers) codec.Style {
	return codec.Style{QuoteNumbers: numbers == spec.NumbersString}
}

func badValue(parameter, format string, args ...any) error {
	err := problem.New(problem.BadRequest, format, args...)
	err.Field = parameter
	return err
}

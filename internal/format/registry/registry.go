// Package registry lists the formats, and chooses among them by option, file name and Content-Type.
package registry

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/canal"
	"github.com/joinery/joinery/internal/format/changelogjson"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/debezium"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/format/raw"
	"github.com/joinery/joinery/internal/problem"
)

// all is every format. A new one needs only a line here.
var all = []*format.Format{
	json.Format,
	csv.Format,
	raw.Format,
	debezium.Format,
	canal.Format,
	changelogjson.Format,
}

// A Use selects the formats that can serve in some place.
type Use func(*format.Format) bool

// Any selects every format.
func Any(*format.Format) bool { return true }

// Rows selects the formats that hold a bare row, and so cannot say that it was retracted.
func Rows(f *format.Format) bool { return !f.Changelog }

// Text selects the formats that can be read from a stream of text.
func Text(f *format.Format) bool { return f.NewParser != nil }

func files(f *format.Format) bool { return len(f.Extensions) > 0 }

// Names lists the formats of a use.
func Names(use Use) (names []string) {
	for _, f := range all {
		if use(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

func find(use Use) *format.Format {
	if i := slices.IndexFunc(all, use); i >= 0 {
		return all[i]
	}
	return nil
}

// Named returns the format of that name, or nil.
func Named(name string) *format.Format {
	return find(func(f *format.Format) bool { return f.Name == name })
}

// ByExtension returns the format that a file's name implies, or nil.
func ByExtension(path string) *format.Format {
	return find(func(f *format.Format) bool { return slices.Contains(f.Extensions, format.Extension(path)) })
}

// ByOption returns the format that an option names, which is required if fallback is nil.
// After a fault, which is left in the options, it still returns some format.
func ByOption(options *connector.Options, key string, use Use, fallback *format.Format) *format.Format {
	if fallback == nil {
		options.Required(key)
		fallback = json.Format
	}
	return Named(options.Choice(key, fallback.Name, Names(use)...))
}

// OfFile reads a file table's 'format', which defaults from the extension of its 'path'.
func OfFile(options *connector.Options) *format.Format {
	implied := ByExtension(options.String("path", ""))
	if _, named := options.Lookup("format"); !named && implied == nil {
		options.Fail("format", "is required, as one of %s, since the path's extension does not tell", strings.Join(Names(files), ", "))
	}
	return ByOption(options, "format", files, implied)
}

// OfPost returns the format of a post to a table of so many columns. Where the media type says little, as curl's
// default does, the start of the body decides. Its error is a *problem.Error.
func OfPost(mediaType string, body []byte, s *decode.Settings, columns int) (*format.Format, error) {
	f := byMediaType(mediaType)
	switch {
	case f != nil && (!f.OneColumn || columns == 1):
		return f, nil
	case f == nil && mediaType != "" && mediaType != "application/x-www-form-urlencoded" && mediaType != "application/octet-stream":
		var usual []string
		for _, name := range Names(Text) {
			usual = append(usual, Named(name).MediaTypes[0])
		}
		return nil, problem.New(problem.BadRequest, "events cannot be read from %s; send one of %s", codec.Quote(mediaType), strings.Join(usual, ", "))
	}
	text, err := s.BodyText(body)
	switch start := decode.SkipSpace(text, 0); {
	case err != nil:
		return nil, err
	case start == len(text), text[start] == '{', text[start] == '[':
		return json.Format, nil
	case !bytes.ContainsAny(text, "\r\n"):
		return nil, &problem.Error{Code: problem.BadEvent, Line: 1, Detail: `the body is neither JSON, such as {"id": 1}, ` +
			"nor CSV with a header line; note that curl -d drops a file's line breaks, which --data-binary keeps"}
	}
	return csv.Format, nil
}

// byMediaType prefers a format that lists the type itself to one that has a pattern for it.
func byMediaType(mediaType string) *format.Format {
	if f := find(func(f *format.Format) bool { return slices.Contains(f.MediaTypes, mediaType) }); f != nil || mediaType == "" {
		return f
	}
	fits := func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Base(mediaType)) // the patterns are well formed
		return matched
	}
	return find(func(f *format.Format) bool { return slices.ContainsFunc(f.MediaTypes, fits) })
}

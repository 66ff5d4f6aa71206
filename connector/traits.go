package connector

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
)

// Traits say what a table is. The engine stores them with the definition, and plans queries, trims the log and
// compares definitions by them alone, so that all this stays right while the table cannot be opened.
type Traits struct {
	// Unique lists columns that no two rows share, although unlike a primary key they may hold NULLs.
	Unique []int `json:"-"`
	// These say which roles of the Table are set.
	Dimension bool `json:"dimension,omitempty"`
	Lookup    bool `json:"lookup,omitempty"`
	Source    bool `json:"source,omitempty"`
	Sink      bool `json:"sink,omitempty"`
	// Consumable marks a sink that can be a source instead. It stays a sink until a query reads it, when
	// the engine declares and opens it again with Definition.Consumed set.
	Consumable bool `json:"consumable,omitempty"`
	// Kafka says that the rows are records of Kafka topics, under Flink's options, so that a Flink job can use them too.
	Kafka bool `json:"kafka,omitempty"`
	// Zoned says that values are read or written in Definition.Zone.
	Zoned bool `json:"zoned,omitempty"`

	// Rows identifies the rows of a Dimension or a Lookup. It must differ wherever an option could change one of them.
	Rows Identity `json:"-"`
	// ColumnFilter is what keeps columns out of an inferred schema. A schema is never kept across a change of it.
	ColumnFilter string `json:"column_filter,omitempty"`
	// Schedule is that of a Dimension, without its Wake.
	Schedule Schedule `json:"schedule,omitzero"`

	// Retracts marks a Source that may take back rows. Without a primary key its table is a multiset, not a stream.
	Retracts bool `json:"retracts,omitempty"`
	// Upserts marks a Source each of whose records replaces its key's row, or deletes it if it has no value.
	Upserts bool `json:"upserts,omitempty"`
	// Bounded marks a Source whose events come to an end.
	Bounded bool `json:"bounded,omitempty"`

	// Destination identifies the place that a Sink writes to. A new one is sent every row. Given as options in the
	// place of the table's own, its entries must lead to that place again.
	Destination Identity `json:"-"`
	// Keys identifies how a Sink forms a row's key. Under new keys, the rows under the old ones are deleted.
	Keys Identity `json:"-"`
	// SinkMode says which changelogs a Sink takes. Every sink is sent UpdateBefore, and may ignore it.
	SinkMode changelog.Mode `json:"sink_mode,omitempty"`
	// UpdateAdvice tells someone whose Sink takes only inserts how to define one that takes updates.
	UpdateAdvice string `json:"-"`
	// Rewrites marks a Sink that is a Rewriter, and WritesColumns one that is a ColumnWriter.
	Rewrites      bool `json:"rewrites,omitempty"`
	WritesColumns bool `json:"writes_columns,omitempty"`
	// InfersColumns lets a Sink with no declared columns take those that its Dimension describes.
	InfersColumns bool `json:"infers_columns,omitempty"`
}

// An Identity is a set of options and their values, which is the same for two definitions only if what it
// identifies is. It holds no credential, so that a new password changes nothing.
type Identity map[string]string

// neverInRows are the options that the engine reads, or that only say when a table is read.
var neverInRows = []string{"connector", "refresh-interval", "max-staleness", "scan.watermark."}

// RowsIdentity returns every option that is set, but for the given ones, so that an option counts as changing the
// rows until someone says that it does not. A name that ends with a dot stands for all that start with it.
func (o *Options) RowsIdentity(except ...string) Identity {
	return o.identity(func(key string) bool { return !isAmong(key, except) && !isAmong(key, neverInRows) })
}

// Identity returns those of the given options that are set. A name that ends with a dot stands for all that start with it.
func (o *Options) Identity(keys ...string) Identity {
	return o.identity(func(key string) bool { return isAmong(key, keys) })
}

func (o *Options) identity(includes func(key string) bool) Identity {
	identity := Identity{}
	for key, value := range o.values {
		if includes(key) {
			identity[key] = value
		}
	}
	return identity
}

func isAmong(key string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return key == name || strings.HasSuffix(name, ".") && strings.HasPrefix(key, name)
	})
}

// userInfo is taken out before a URL is parsed, since an unexpanded variable there would not parse.
var userInfo = regexp.MustCompile(`://[^/?]*@`)

// WithoutCredentials returns a URL as an Identity may hold it, or "" if it is not a URL.
func WithoutCredentials(text string) string {
	parsed, err := url.Parse(userInfo.ReplaceAllString(strings.TrimPrefix(strings.TrimSpace(text), "jdbc:"), "://"))
	if err != nil {
		return ""
	}
	parameters := parsed.Query()
	maps.DeleteFunc(parameters, func(name string, _ []string) bool {
		name = strings.ToLower(name)
		return name == "user" || name == "username" || strings.Contains(name, "password")
	})
	parsed.RawQuery = parameters.Encode()
	return parsed.String()
}

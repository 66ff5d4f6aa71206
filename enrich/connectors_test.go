package enrich

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

func (h *harness) connectors() map[string]connector.Factory {
	return map[string]connector.Factory{
		"memory": {Declare: declareDimension, Open: h.dimension, AddressOptions: []string{"url"}},
		"topic":  {Declare: declareSink, Open: h.sink},
		"remote": {Declare: declaring(connector.Traits{Lookup: true}), Open: h.lookup},
		"feed":   {Declare: declaring(connector.Traits{Source: true, Bounded: true}), Open: h.source},
	}
}

func declaring(traits connector.Traits) func(connector.Definition) connector.Traits {
	return func(connector.Definition) connector.Traits { return traits }
}

func declareDimension(def connector.Definition) connector.Traits {
	return connector.Traits{Dimension: true, Rows: def.Options.RowsIdentity("password"), Schedule: def.Options.Schedule()}
}

func declareSink(def connector.Definition) connector.Traits {
	return connector.Traits{
		Sink: true, Destination: connector.Identity{"topic": def.Options.String("topic", def.Name)},
		SinkMode: readMode(def.Options), UpdateAdvice: "use another mode",
	}
}

func readMode(options *connector.Options) changelog.Mode {
	modes := map[string]changelog.Mode{"retract": changelog.Retract, "upsert": changelog.Upsert, "append": changelog.Append}
	return modes[options.Choice("mode", "upsert", slices.Collect(maps.Keys(modes))...)]
}

type memoryDimension struct {
	h        *harness
	def      connector.Definition
	schedule connector.Schedule
}

func (h *harness) dimension(def connector.Definition) (connector.Table, error) {
	def.Options.Ignore("password", "url", "collated")
	def.Name = def.Options.String("table-name", def.Name)
	return connector.Table{Dimension: &memoryDimension{h, def, def.Options.Schedule()}}, nil
}

// foldingCollation ignores case, the dots on an ö, and trailing spaces.
var foldingCollation = sync.OnceValues(func() (*row.Collation, error) {
	return row.NewCollation("folding_ci", true, []row.CollationLevel{{Weight: func(dst []byte, r rune) ([]byte, bool) {
		r = unicode.ToUpper(r)
		if r == 'Ö' {
			r = 'O'
		}
		return utf8.AppendRune(dst, r), r < 0x100
	}}})
})

// Describe gives a collation to the columns that the option 'collated' lists.
func (d *memoryDimension) Describe(context.Context) (_ row.Schema, err error) {
	schema, collated := d.def.Schema, strings.Fields(d.def.Options.String("collated", ""))
	schema.Columns = slices.Clone(schema.Columns)
	for i, c := range schema.Columns {
		if slices.Contains(collated, c.Name) {
			schema.Columns[i].Type.Collation, err = foldingCollation()
		}
	}
	return schema, err
}

func (d *memoryDimension) Schedule() connector.Schedule { return d.schedule }
func (d *memoryDimension) Close() error                 { return nil }

func (d *memoryDimension) Scan(_ context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	d.h.mu.Lock()
	rows, up := d.h.sources[d.def.Name]
	d.h.mu.Unlock()
	if !up {
		return connector.Version{}, errors.New("the source is down; its password is " + d.def.Options.String("password", "unset"))
	}
	batch := &row.Batch{Width: len(scan.Schema.Columns)}
	if err := decodeJSON(rows, false)(scan.Schema, batch); err != nil {
		return connector.Version{}, err
	}
	return connector.Version{AsOf: d.h.config.Now(), Tier: "memory"}, emit(batch)
}

// slowTable ends a script with a table whose first scan is withSlowScan's.
const slowTable = "; CREATE TABLE slow (id INT PRIMARY KEY) WITH ('connector' = 'slow', 'refresh-interval' = 'never')"

// withSlowScan adds the connector 'slow', whose scan finds no rows. A test acts in it, in the middle of a script.
func withSlowScan(scan func(context.Context, *harness) error) func(*harness) {
	return func(h *harness) {
		h.config.Connectors["slow"] = connector.Factory{Declare: declareDimension, Open: func(def connector.Definition) (connector.Table, error) {
			return connector.Table{Dimension: slowDimension{&memoryDimension{h, def, def.Options.Schedule()}, scan}}, nil
		}}
	}
}

type slowDimension struct {
	*memoryDimension
	scan func(context.Context, *harness) error
}

func (d slowDimension) Scan(ctx context.Context, _ connector.Scan, _ func(*row.Batch) error) (connector.Version, error) {
	return connector.Version{AsOf: d.h.config.Now()}, d.scan(ctx, d.h)
}

type memorySink struct {
	h     *harness
	topic *topic
}

func (h *harness) topic(name string) *topic {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.topics[name] == nil {
		h.topics[name] = &topic{latest: map[string]string{}, sent: map[[2]uint64]bool{}}
	}
	return h.topics[name]
}

func (h *harness) sink(def connector.Definition) (connector.Table, error) {
	readMode(def.Options) // so that the option counts as known
	return connector.Table{Sink: &memorySink{h, h.topic(def.Options.String("topic", def.Name))}}, nil
}

func (s *memorySink) Close() error { return nil }

func (s *memorySink) Write(_ context.Context, schema *row.Schema, changes []changelog.Change) (int, error) {
	s.h.mu.Lock()
	defer s.h.mu.Unlock()
	if s.topic.down {
		return 0, errors.New("the topic is down")
	}
	for i, c := range changes {
		written := c
		if c.Op == changelog.UpdateBefore {
			written = changes[i+1]
		}
		if strings.Contains(printRow(schema.Columns, written.Row), "too large") {
			return i, fmt.Errorf("the record is too large: %w", connector.ErrRejected)
		}
		key, text := string(row.AppendKey(nil, c.Row, schema.Key)), printRow(schema.Columns, c.Row)
		s.topic.latest[key] = text
		if c.Op == changelog.Delete {
			delete(s.topic.latest, key)
		}
		if id := [2]uint64{c.Seq, uint64(c.Index)}; !s.topic.sent[id] {
			s.topic.sent[id], s.topic.records = true, append(s.topic.records, c.Op.String()+" "+text)
		}
	}
	return len(changes), nil
}

// A memoryLookup answers keys from the same rows as a memoryDimension.
type memoryLookup struct {
	*memoryDimension
	schema  *row.Schema
	columns []int
}

func (h *harness) lookup(def connector.Definition) (connector.Table, error) {
	return connector.Table{Lookup: memoryLookup{memoryDimension: &memoryDimension{h: h, def: def}}}, nil
}

func (l memoryLookup) Invalidate(context.Context) error { return nil }
func (l memoryLookup) Tiers() map[string]int64          { return nil }

func (l memoryLookup) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	return memoryLookup{l.memoryDimension, schema, columns}, nil
}

func (l memoryLookup) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	_, err := l.Scan(ctx, connector.Scan{Schema: l.schema}, func(rows *row.Batch) error {
		for i := range rows.Len() {
			key := row.AppendKey(nil, rows.Row(i), l.columns)
			if k := slices.IndexFunc(request.Keys, func(asked []byte) bool { return bytes.Equal(asked, key) }); k >= 0 {
				found(k, row.AppendRow(nil, rows.Row(i)))
			}
		}
		return nil
	})
	l.h.mu.Lock()
	defer l.h.mu.Unlock()
	l.h.asked = append(l.h.asked, fmt.Sprintf("%d keys, retry=%v", len(request.Keys), request.Retry))
	return err
}

// A memorySource emits the lines of a source one by one. Its position is how many it has emitted.
type memorySource struct{ *memoryDimension }

func (h *harness) source(def connector.Definition) (connector.Table, error) {
	return connector.Table{Source: memorySource{&memoryDimension{h: h, def: def}}}, nil
}

func (s memorySource) Run(_ context.Context, schema *row.Schema, position []byte, emit func(connector.Events) error) error {
	s.h.mu.Lock()
	lines := strings.Split(s.h.sources[s.def.Name], "\n")
	s.h.mu.Unlock()
	for done, _ := strconv.Atoi(string(position)); done < len(lines); done++ {
		events := connector.Events{Rows: &row.Batch{Width: len(schema.Columns)}, Position: fmt.Append(nil, done+1)}
		if err := decodeJSON(lines[done], false)(schema, events.Rows); err != nil {
			events.Rows, events.Rejected = nil, []connector.Rejection{{Detail: "unreadable", Input: lines[done]}}
		}
		if err := emit(events); err != nil {
			return err
		}
	}
	return nil
}

package plan

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

const eventsID, itemsID = 1, 2

// planned plans a view over the stream e and the updating table t, which both have the columns k, n and s.
func planned(t testing.TB, text string) *Query {
	t.Helper()
	parsed, err := sql.ParseQuery(text)
	if err != nil {
		t.Fatal(err)
	}
	q, err := View(parsed, nil, func(name sql.ObjectName) (*Source, error) {
		columns := []row.Column{{Name: "k", Type: row.IntType}, {Name: "n", Type: row.IntType}, {Name: "s", Type: row.StringType}}
		source := &Source{ID: eventsID, Name: name.String(), Stored: &row.Schema{Columns: columns}, Endless: true, Early: true}
		if source.Name == "t" {
			source = &Source{ID: itemsID, Name: "t", Stored: source.Stored, Updates: UpdatedBy("t"), Counts: new(operator.LookupCounts)}
		}
		for i, c := range columns {
			source.Columns = append(source.Columns, Column{Name: c.Name, Expr: expr.Column(i, c.Type)})
		}
		return source, nil
	}, NewFunctions())
	if err != nil {
		t.Fatal(err)
	}
	return q
}

type forgetful struct {
	limit   int
	columns []int
	inner   struct{ test *expr.Expr }
	note    string `plan:"-"`
}

// A forgetfulNode is a new node whose author has left its parameters out of its description.
type forgetfulNode struct {
	node
	parameters forgetful
}

func TestAParameterCannotBeLeftOutOfAFingerprint(t *testing.T) {
	input := planned(t, "SELECT * FROM e").root
	with := func(parameters forgetful) fingerprint {
		return fingerprintOf(&forgetfulNode{&skipUnchanged{input}, parameters})
	}
	seen := map[fingerprint]bool{}
	for _, parameters := range []forgetful{{}, {limit: 1}, {columns: []int{0}}, {columns: []int{1}}, {inner: struct{ test *expr.Expr }{alwaysTrue}}} {
		if seen[with(parameters)] {
			t.Errorf("%+v has the fingerprint of other parameters", parameters)
		}
		seen[with(parameters)] = true
	}
	if with(forgetful{note: "x"}) != with(forgetful{}) {
		t.Error("a field that is tagged to be left out counts")
	}
	defer func() {
		if recover() == nil {
			t.Error("a function, which could hide a parameter, is passed over in silence")
		}
	}()
	eachParameter(reflect.ValueOf(&struct{ hidden func() }{}), func(any) {})
}

func TestQueriesAreTheSameOnlyIfTheyComputeTheSame(t *testing.T) {
	const window = "SELECT COUNT(*) FROM (SELECT PROCTIME() AS p FROM e) GROUP BY TUMBLE(p, INTERVAL '%s' HOUR)"
	for _, c := range []struct {
		query, a, b string
		same        bool
	}{
		{"SELECT k AS %s, SUM(n) FROM e GROUP BY k", "a", "b", true},
		{"SELECT %s", "DISTINCT k FROM e", "k FROM e GROUP BY k", true},
		{"SELECT PERCENTILE(n, %s) FROM e", "0.5", "0.9", false},
		{"SELECT LISTAGG(s, '%s') FROM e", ",", ";", false},
		{"SELECT ARRAY_AGG(s) %s NULLS FROM e", "IGNORE", "RESPECT", false},
		{"SELECT SUM(%s) FROM e", "k", "n", false},
		{"SELECT * FROM t ORDER BY n %s LIMIT 3", "ASC", "DESC", false},
		{"SELECT e.k FROM e JOIN t ON e.k = t.k AND e.n < t.n + %s", "1", "2", false},
		{"SELECT t.%s FROM e JOIN t FOR SYSTEM_TIME AS OF PROCTIME() ON e.s = t.s", "k", "n", false},
		{window, "1", "2", false},
	} {
		a, b := fmt.Sprintf(c.query, c.a), fmt.Sprintf(c.query, c.b)
		if planned(t, a).SameAs(planned(t, b)) != c.same || !planned(t, a).SameAs(planned(t, a)) {
			t.Errorf("%s and %s: want same = %v", a, b, c.same)
		}
	}
}

// A misdeclared is an updating scan with the traits and the operator that a test gives it.
type misdeclared struct {
	node
	stated traits
	op     operator.Operator
}

func (m *misdeclared) traits() traits       { return m.stated }
func (m *misdeclared) build(*builder) built { return built{op: m.op} }

func TestTheBuilderRefusesANodeThatBreaksItsContract(t *testing.T) {
	q := planned(t, "SELECT * FROM t")
	for want, n := range map[string]*misdeclared{
		"flow and timing": {q.root, traits{}, operator.Scan{}},
		"watermark":       {q.root, traits{flow: holdsState, timing: byWatermark}, operator.Scan{}},
		"Lister":          {q.root, traits{flow: holdsState, timing: untimed}, &operator.TimeSort{}},
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %q", got)
				}
			}()
			q.scratchBuilder().node(n)
		})
	}
}

// transaction is an operator.ChangeSource.
type transaction map[uint64]*row.Batch

func (transaction) Forgotten(uint64, operator.Emit) {}

func (c transaction) Changes(id uint64, emit operator.Emit) {
	if c[id].Len() > 0 {
		emit(c[id])
	}
}

func TestTheDirectPathGivesTheSameChangesAsEmitting(t *testing.T) {
	latch := disk.NewLatch(slog.Default(), nil)
	state, err := store.Open(vfs.NewMem(), "", 64<<20, slog.Default(), latch)
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	scratch := &change.Scratch{FS: vfs.Default, Dir: t.TempDir(), Store: state, Latch: latch}
	number := rapid.SampledFrom([]row.Value{row.Null, row.Int(0), row.Int(1), row.Int(300)})
	text := rapid.SampledFrom([]row.Value{row.Null, row.String(""), row.String(strings.Repeat("x", 200))})
	rows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) []row.Value {
		return []row.Value{number.Draw(t, "k"), number.Draw(t, "n"), text.Draw(t, "s")}
	}), 0, 4)
	for _, query := range []string{
		"SELECT k, s, COUNT(*), MAX(n) FROM t GROUP BY k, s",
		"SELECT t.s, e.n, t.n AS m FROM e JOIN t ON e.k = t.k",
		"SELECT e.k, e.s, t.k AS j, t.n FROM e LEFT JOIN t ON e.k = t.k",
		"SELECT e.*, t.n AS m, t.s AS z FROM e LEFT JOIN t FOR SYSTEM_TIME AS OF PROCTIME() ON e.k = t.k",
	} {
		q := planned(t, query)
		t.Run(query, rapid.MakeCheck(func(t *rapid.T) {
			group := state.NewGroup()
			defer group.Discard()
			programs := [2]*Program{q.Build(group.NewMap), q.Build(group.NewMap)}
			var held [][]row.Value
			for range 4 {
				changes := transaction{eventsID: {Width: 3}, itemsID: {Width: 3}}
				if len(held) > 0 && rapid.Bool().Draw(t, "retract") {
					changes[itemsID].Append(held[0], -1)
					held = held[1:]
				}
				for _, values := range rows.Draw(t, "events") {
					changes[eventsID].Append(values, 1)
				}
				for _, values := range rows.Draw(t, "items") {
					changes[itemsID].Append(values, 1)
					held = append(held, values)
				}
				var got [2][]string
				for i, program := range programs {
					set := scratch.NewSet()
					program.Collect(&operator.ApplyContext{Inputs: changes}, &operator.Output{Indirect: i == 1, Netter: scratch.NewNetter()}, set)
					set.Each(func(op changelog.Op, encoded []byte) { got[i] = append(got[i], fmt.Sprintf("%v %x", op, encoded)) })
				}
				if !slices.Equal(got[0], got[1]) {
					t.Fatalf("directly %q, but by emitting %q", got[0], got[1])
				}
			}
		}))
	}
}

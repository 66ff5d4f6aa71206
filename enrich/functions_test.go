package enrich

import (
	"errors"
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

// withTestFunctions gives scripts SHOUT(text) and SUM_SQUARES(number), which refuses negative numbers.
func withTestFunctions(h *harness) {
	h.config.Functions = []Function{{
		Name: "shout", Args: []row.Type{row.StringType}, Result: row.StringType,
		Call: func(args []row.Value) (row.Value, error) {
			return row.String(strings.ToUpper(args[0].Text()) + "!"), nil
		},
	}}
	h.config.Aggregates = []Aggregate{{
		Name: "sum_squares", Args: []row.Type{row.BigIntType}, Result: row.BigIntType, StateSize: 1,
		Add: func(state, args []row.Value, weight int64) error {
			if args[0].Int() < 0 {
				return errors.New("a negative number")
			}
			state[0] = row.Int(state[0].Int() + weight*args[0].Int()*args[0].Int())
			return nil
		},
		Value: func(state []row.Value) (row.Value, error) { return state[0], nil },
	}}
}

func TestAFunctionCannotTakeABuiltInName(t *testing.T) {
	var h harness
	withTestFunctions(&h)
	h.config.Aggregates[0].Name = "upper"
	if _, err := Open(h.config); err == nil || !strings.Contains(err.Error(), "upper") {
		t.Fatalf("got %v, want an error that names the function", err)
	}
}

func TestAFolderDoesNotOpenWithoutAFunctionThatItsViewsCall(t *testing.T) {
	h := newHarness(t, func(h *harness) {
		same := func(args []row.Value) (row.Value, error) { return args[0], nil }
		h.config.Functions = []Function{{Name: "same", Args: []row.Type{row.IntType}, Result: row.IntType, Call: same}}
	})
	h.sql("CREATE TABLE s (k INT); CREATE VIEW v AS SELECT same(k) AS k FROM s; CREATE VIEW n AS SELECT COUNT(*) FROM v")
	h.must(h.Close())
	functions := h.config.Functions
	h.config.Functions = nil
	if _, err := h.tryOpen(); err == nil || !strings.Contains(err.Error(), "same") {
		t.Fatalf("got %v, want an error that names the function", err)
	}
	h.config.Functions = functions
	h.open()
	h.must(h.post(Post{Table: "s"}, `{"k": 1}`))
	h.equal("the view", h.rows("n", 1), []string{"1"})
}

package cost

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkViews posts one event to a table with many views. Linear cost reads 10.
func BenchmarkViews(b *testing.B) {
	tenfold(b, 8000, 200, func(e *engine, views int) func(int) {
		var script strings.Builder
		script.WriteString("CREATE TABLE s (k INT);")
		for i := range views {
			fmt.Fprintf(&script, "CREATE VIEW v%d AS SELECT k, SUM(k + %d) FROM s GROUP BY k;", i, i)
		}
		e.sql(script.String())
		e.fill("s", 10, func(i int) string { return fmt.Sprintf(`{"k": %d}`, i) })
		return func(i int) { e.post("s", fmt.Sprintf(`{"k": %d}`, i%10)) }
	})
}

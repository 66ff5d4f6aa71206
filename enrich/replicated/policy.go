package replicated

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/split"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
)

// policy refuses whatever would need all the events, since a replica sees only its share.
type policy struct {
	split   *replica.Split
	onFlink bool
}

func (policy) AdmitStatements(script statement.Script, statements []sql.Statement) error {
	return split.CheckStatements(script, statements)
}

// AdmitRelation looks only at trusted scripts, since no other may change the catalog.
func (policy) AdmitRelation(script statement.Script, r *catalog.Relation) error {
	if !script.Trusted {
		return nil
	}
	return split.CheckReplicable(r)
}

func (p policy) AdmitSelect(input *catalog.Relation) error {
	if p.onFlink && input.Source.Endless {
		return problem.New(problem.Unsupported, "a replica does not hold the rows of %s, which are in Kafka; read its /rows, or put the query in a view", input.Name)
	}
	return nil
}

func (p policy) Hides(name string) bool { return p.split.Generated[name] }

func (p policy) Consumes(table string) bool { return p.split.Consumed[table] }

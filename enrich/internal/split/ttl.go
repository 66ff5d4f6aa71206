package split

import (
	"cmp"
	"fmt"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
)

// checkExpiry refuses a state TTL under which Flink would forget more than one server does, or take a key for unique that is not.
func (s *splitter) checkExpiry(view *catalog.Relation) error {
	if what := view.Query.ExpiredTooSoon(); what != "" {
		advice := "take the STATE_TTL hint off that input"
		if view.Statement.TTL > 0 {
			advice = fmt.Sprintf("leave out '%s', and give the queries that can have a TTL a hint, as in SELECT /*+ STATE_TTL('orders' = '1 d') */", catalog.StateTTLKey)
		}
		return fmt.Errorf("under a state TTL, Flink would also forget %s; %s", what, advice)
	}
	keys := view.Query.ExpiringKeys()
	if keys != nil && !keys.Last {
		return expiringKeysFault(keys)
	}
	// The generated view of an INSERT is not shown, and its sink keeps the rows that expire, as it does on one server.
	if !s.Generated[view.Name] {
		if keys != nil {
			return expiredRowsFault("within an INSERT into an 'upsert-kafka' sink with the same key")
		}
		if view.Query.LosesRows() {
			return expiredRowsFault("within an INSERT, or as a subquery of an aggregate")
		}
	}
	for _, ttl := range view.Query.Lifetimes() {
		s.Job.ShortestTTL = min(cmp.Or(s.Job.ShortestTTL, ttl), ttl)
	}
	return nil
}

func expiredRowsFault(where string) error {
	return fmt.Errorf("its rows expire under a state TTL, but Flink sends no word of that, so the replicas would show them for ever; "+
		"take that TTL off, or write its query %s", where)
}

// checkExpiryInto refuses rows whose keys expire to a sink that would need word of a key's earlier row.
func checkExpiryInto(sink, view *catalog.Relation, unique bool) error {
	keys := view.Query.ExpiringKeys()
	if keys == nil || !IsOnKafka(sink) || (isUpsertTopic(sink) && unique) || len(sink.Declared.Key) == 0 {
		return nil
	}
	return expiringKeysFault(keys)
}

func expiringKeysFault(keys *plan.ExpiringKeys) error {
	return fmt.Errorf("it reads the rows of a %s, whose keys expire under a state TTL, and Flink would go wrong when one comes back; "+
		"take that TTL off, or INSERT those rows straight into an 'upsert-kafka' sink with the same key", keys.Clause)
}

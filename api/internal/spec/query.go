package spec

import (
	"hash/maphash"
	"net/http"
	"net/url"
	"sync/atomic"
)

const maxRememberedQuery = 1024 // bytes

type parsedQuery struct {
	raw    string
	values url.Values
	err    error
}

// A producer sends the same query with every post, so the latest ones are kept parsed.
var (
	recentQueries [64]atomic.Pointer[parsedQuery]
	querySeed     = maphash.MakeSeed()
)

// ParseQuery is url.ParseQuery, but its result is shared and must not be changed.
func ParseQuery(raw string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	if len(raw) > maxRememberedQuery {
		return url.ParseQuery(raw)
	}
	slot := &recentQueries[maphash.String(querySeed, raw)%uint64(len(recentQueries))]
	query := slot.Load()
	if query == nil || query.raw != raw {
		query = &parsedQuery{raw: raw}
		query.values, query.err = url.ParseQuery(raw)
		slot.Store(query)
	}
	return query.values, query.err
}

// Query returns the well-formed part of a request's query, which must not be changed.
func Query(r *http.Request) url.Values {
	values, _ := ParseQuery(r.URL.RawQuery)
	return values
}

package plan

// IsVolatile reports whether the query draws on chance or on the clock, so that the same events may give other rows.
func (q *Query) IsVolatile() bool { return anyNode(q.root, isVolatile) }

package sql

// Walk visits e and, wherever visit returns true, the expressions inside it.
// It skips a nil e, and enters the left side of IN but no subquery.
func Walk(e Expr, visit func(Expr) bool) {
	if e == nil || !visit(e) {
		return
	}
	switch e := e.(type) {
	case *Call:
		walkAll(visit, e.Args...)
		walkOrder(visit, e.OrderBy)
		walkAll(visit, e.Separator, e.Filter)
		if e.Over != nil {
			walkWindow(visit, e.Over)
		}
	case *Case:
		Walk(e.Operand, visit)
		for _, branch := range e.Whens {
			walkAll(visit, branch.When, branch.Then)
		}
		Walk(e.Else, visit)
	case *Cast:
		Walk(e.Expr, visit)
	case *Field:
		Walk(e.Expr, visit)
	case *Subquery:
		Walk(e.Left, visit)
	}
}

func walkAll(visit func(Expr) bool, exprs ...Expr) {
	for _, e := range exprs {
		Walk(e, visit)
	}
}

func walkOrder(visit func(Expr) bool, items []OrderItem) {
	for _, item := range items {
		Walk(item.Expr, visit)
	}
}

func walkWindow(visit func(Expr) bool, w *Window) {
	walkAll(visit, w.PartitionBy...)
	walkOrder(visit, w.OrderBy)
	if w.Frame != nil {
		walkAll(visit, w.Frame.Start.Offset, w.Frame.End.Offset)
	}
}

// WalkQuery calls visit on each outermost expression of a query, and of the queries in its WITH and FROM clauses.
// Those that are absent are nil.
func WalkQuery(body QueryBody, visit func(Expr)) {
	switch body := body.(type) {
	case *Query:
		for _, entry := range body.With {
			WalkQuery(entry.Query, visit)
		}
		WalkQuery(body.Body, visit)
		for _, item := range body.OrderBy {
			visit(item.Expr)
		}
	case *SetOp:
		WalkQuery(body.Left, visit)
		WalkQuery(body.Right, visit)
	case *Values:
		for _, values := range body.Rows {
			visitEach(values, visit)
		}
	case *Select:
		for _, item := range body.Items {
			visit(item.Expr)
		}
		walkFrom(body.From, visit)
		visit(body.Where)
		WalkGroupings(body.GroupBy, visit)
		visit(body.Having)
		visit(body.Qualify)
	}
}

// WalkGroupings calls visit on each expression that GROUP BY lists.
func WalkGroupings(groupings []Grouping, visit func(Expr)) {
	for _, grouping := range groupings {
		visitEach(grouping.Exprs, visit)
		WalkGroupings(grouping.Items, visit)
	}
}

func walkFrom(item FromItem, visit func(Expr)) {
	switch item := item.(type) {
	case *DerivedTable:
		WalkQuery(item.Query, visit)
	case *Unnest:
		visitEach(item.Args, visit)
	case *TableFunction:
		for _, arg := range item.Args {
			walkFrom(arg.Table, visit)
		}
	case *Join:
		walkFrom(item.Left, visit)
		walkFrom(item.Right, visit)
		visit(item.On)
	}
}

func visitEach(exprs []Expr, visit func(Expr)) {
	for _, e := range exprs {
		visit(e)
	}
}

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

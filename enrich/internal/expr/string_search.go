package expr

import (
	"strings"

	"github.com/joinery/joinery/row"
)

func locate(_ *Context, args []row.Value) row.Value {
	part, s := args[0].Text(), args[1].Text()
	if part == "" {
		return row.Int(1)
	}
	return occurrence(s, part, max(optional(args, 2, row.Int(1)).Int(), 1), 1)
}

// occurrence finds the position of the nth part, searching forward from a position.
func occurrence(s, part string, start, n int64) row.Value {
	for from := runeOffset(s, start-1); from < len(s) || from == 0; n-- {
		found := strings.Index(s[from:], part)
		if found < 0 || n > int64(len(s))+1 {
			break
		}
		if from += found; n == 1 {
			return row.Int(runeCount(s[:from]) + 1)
		}
		from += max(runeOffset(s[from:], 1), 1)
	}
	return row.Int(0)
}

func instr(c *Context, args []row.Value) row.Value {
	s, part := args[0].Text(), args[1].Text()
	start, n := optional(args, 2, row.Int(1)).Int(), optional(args, 3, row.Int(1)).Int()
	switch {
	case n < 1:
		return c.fail("INSTR counts occurrences from 1, not %d", n)
	case start == 0 || start < -runeCount(s):
		return row.Int(0)
	case start > 0:
		return occurrence(s, part, start, n)
	}
	fromEnd := occurrence(reverse(c, args).Text(), reverse(c, args[1:]).Text(), -start, n)
	if fromEnd.Int() == 0 {
		return fromEnd
	}
	return row.Int(runeCount(s) + 2 - fromEnd.Int() - runeCount(part))
}

func affix(has func(s, part string) bool) rule {
	return returns(row.BooleanType, safe, func(_ *Context, args []row.Value) row.Value {
		return row.Bool(has(args[0].Text(), args[1].Text()))
	})
}

func split(c *Context, args []row.Value) row.Value {
	out := c.Arena.Buffer()
	if s := args[0].Text(); s != "" {
		for piece := range strings.SplitSeq(s, args[1].Text()) {
			out = row.AppendValue(out, row.String(piece))
		}
	}
	return c.keep(out)
}

func splitting(k *call) (*Expr, error) {
	if k.kind(1).IsInteger() {
		k.args[1], _ = Apply("CHR", k.args[1])
	} else if !k.kind(1).IsText() && k.kind(1) != row.KindNull {
		return nil, k.mismatch()
	}
	return k.strict(row.StringType, safe, splitIndex), nil
}

func splitIndex(_ *Context, args []row.Value) row.Value {
	s, separator := args[0].Text(), args[1].Text()
	if separator == "" {
		separator = " "
	}
	for index, more := args[2].Int(), s != ""; more && index >= 0; index-- {
		var piece string
		if piece, s, more = strings.Cut(s, separator); index == 0 {
			return row.String(piece)
		}
	}
	return row.Null
}

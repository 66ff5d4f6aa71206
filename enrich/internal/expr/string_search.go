package expr

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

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
		from += found
		if n == 1 {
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
	switch kind := k.kind(1); {
	case kind.IsInteger() && k.functions.IsFormer():
		k.args[1], _ = Apply("CHR", k.args[1])
	case kind.IsInteger():
		k.args[1] = (&call{name: "SEPARATOR", args: []*Expr{k.args[1]}}).unary(row.StringType, safe, separatorOfCode)
	case !kind.IsText() && kind != row.KindNull:
		return nil, k.mismatch()
	}
	atAnySpace := true
	if separator, known := k.args[1].AsConstant(); known && !separator.IsNull() && separator.Text() == "" {
		atAnySpace = k.isRevised()
	}
	return k.strict(row.StringType, safe, func(_ *Context, args []row.Value) row.Value {
		s, separator := args[0].Text(), args[1].Text()
		cut := func(s string) (string, string, bool) { return strings.Cut(s, cmp.Or(separator, " ")) }
		if separator == "" && atAnySpace {
			cut = cutAtSpace
		}
		for index, more := args[2].Int(), s != ""; more && index >= 0; index-- {
			var piece string
			piece, s, more = cut(s)
			if index == 0 {
				return row.String(piece)
			}
		}
		return row.Null
	}), nil
}

func separatorOfCode(c *Context, code row.Value) row.Value {
	if code.Int() < 1 || code.Int() > unicode.MaxLatin1 {
		return row.Null
	}
	return c.Arena.Keep(utf8.AppendRune(c.Arena.Buffer(), rune(code.Int())))
}

// cutAtSpace cuts at what Java calls white space, which leaves out the spaces that do not break.
func cutAtSpace(s string) (before, after string, found bool) {
	for i, r := range s {
		if r >= 0x1C && r < ' ' || unicode.IsSpace(r) && !strings.ContainsRune("\u0085\u00A0\u2007\u202F", r) {
			return s[:i], s[i+utf8.RuneLen(r):], true
		}
	}
	return s, "", false
}

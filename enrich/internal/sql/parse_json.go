package sql

import (
	"slices"

	"github.com/joinery/joinery/row"
)

// jsonArgs returns the arguments of a JSON function in the positions listed at Expr, and nil for other functions.
func (p *parser) jsonArgs(name string) []Expr {
	switch name {
	case "JSON_EXISTS":
		args := []Expr{p.expr(), p.exprAfter(",")}
		start := p.index
		onError := p.symbolOr("FALSE", "TRUE", "UNKNOWN", "ERROR")
		if p.index > start {
			p.expect("ON", "ERROR")
		}
		return append(args, onError)
	case "JSON_VALUE":
		args := []Expr{p.expr(), p.exprAfter(","), p.jsonReturning()}
		return append(args, p.jsonBehaviours(p.jsonValueBehaviour)...)
	case "JSON_QUERY":
		args := []Expr{p.expr(), p.exprAfter(","), p.jsonReturning(), p.jsonWrapper()}
		return append(args, p.jsonBehaviours(p.jsonQueryBehaviour)...)
	case "JSON_OBJECT":
		return p.jsonOnNull("NULL", p.jsonMembers(p.jsonPair))
	case "JSON_OBJECTAGG":
		return p.jsonOnNull("NULL", p.jsonPair())
	case "JSON_ARRAY":
		return p.jsonOnNull("ABSENT", p.jsonMembers(p.jsonElement))
	case "JSON_ARRAYAGG":
		return p.jsonOnNull("ABSENT", p.jsonElement())
	default:
		return nil
	}
}

func (p *parser) jsonReturning() Expr {
	returning := &Cast{Pos: p.pos(), Expr: &Literal{Pos: p.pos()}, Type: row.StringType}
	if p.accept("RETURNING") {
		returning.Type = p.dataType()
	}
	return returning
}

func (p *parser) jsonWrapper() Expr {
	pos, wrapper := p.pos(), "WITHOUT"
	switch p.acceptOneOf("WITH", "WITHOUT") {
	case "":
		return symbol(pos, wrapper)
	case "WITH":
		wrapper = p.acceptOneOf("CONDITIONAL", "UNCONDITIONAL")
		if wrapper == "" {
			wrapper = "UNCONDITIONAL"
		}
	}
	p.accept("ARRAY")
	p.expect("WRAPPER")
	return symbol(pos, wrapper)
}

// jsonBehaviours parses ON EMPTY and ON ERROR, in either order. The rule
// returns the default, consuming nothing, where no behaviour is written.
func (p *parser) jsonBehaviours(rule func() []Expr) []Expr {
	chosen := map[string][]Expr{}
	for {
		start, pos := p.index, p.pos()
		behaviour := rule()
		if p.index == start {
			for _, event := range []string{"EMPTY", "ERROR"} {
				if chosen[event] == nil {
					chosen[event] = behaviour
				}
			}
			return slices.Concat(chosen["EMPTY"], chosen["ERROR"])
		}
		p.expect("ON")
		event := p.expectOneOf("EMPTY", "ERROR")
		if chosen[event] != nil {
			fail(pos, "ON %s is given twice; remove one", event)
		}
		chosen[event] = behaviour
	}
}

func (p *parser) jsonValueBehaviour() []Expr {
	pos := p.pos()
	if p.accept("DEFAULT") {
		return []Expr{symbol(pos, "DEFAULT"), p.expr()}
	}
	return []Expr{p.symbolOr("NULL", "ERROR"), &Literal{Pos: pos}}
}

func (p *parser) jsonQueryBehaviour() []Expr {
	if pos := p.pos(); p.accept("EMPTY") {
		return []Expr{symbol(pos, "EMPTY "+p.expectOneOf("ARRAY", "OBJECT"))}
	}
	return []Expr{p.symbolOr("NULL", "ERROR")}
}

func (p *parser) jsonMembers(member func() []Expr) []Expr {
	if p.at(")") || p.at("NULL", "ON") || p.at("ABSENT", "ON") {
		return nil
	}
	return slices.Concat(list(p, member)...)
}

func (p *parser) jsonPair() []Expr {
	// In "key VALUE v", key is a column.
	if !p.at("KEY", ":") && !p.at("KEY", "VALUE") {
		p.accept("KEY")
	}
	key := p.expr()
	p.expectOneOf("VALUE", ":")
	return append([]Expr{key}, p.jsonElement()...)
}

func (p *parser) jsonElement() []Expr {
	value := p.expr()
	p.refusePhrases("", "FORMAT JSON")
	p.refusePhrases("", "ORDER BY")
	return []Expr{value}
}

func (p *parser) jsonOnNull(byDefault string, members []Expr) []Expr {
	pos, onNull := p.pos(), p.acceptOneOf("NULL", "ABSENT")
	if onNull == "" {
		onNull = byDefault
	} else {
		p.expect("ON", "NULL")
	}
	return append([]Expr{symbol(pos, onNull)}, members...)
}

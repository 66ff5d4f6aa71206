package statement

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	including   = "INCLUDING"
	excluding   = "EXCLUDING"
	overwriting = "OVERWRITING"
)

// likeStrategies says how each feature of the other table is taken over.
type likeStrategies map[string]string

func readStrategies(like *sql.Like) (likeStrategies, error) {
	strategies := likeStrategies{}
	for _, option := range like.Options {
		if strategies[option.Feature] != "" {
			return nil, option.Errorf(problem.BadSQL, "LIKE has two options for %s; remove one", option.Feature)
		}
		if option.Strategy == overwriting && slices.Contains([]string{"ALL", "CONSTRAINTS", "DISTRIBUTION", "PARTITIONS"}, option.Feature) {
			return nil, option.Errorf(problem.BadSQL, "OVERWRITING applies only to GENERATED, METADATA, OPTIONS and WATERMARKS")
		}
		strategies[option.Feature] = option.Strategy
	}
	return strategies, nil
}

func (s likeStrategies) of(feature string) string {
	if feature == "OPTIONS" {
		return cmp.Or(s[feature], s["ALL"], overwriting)
	}
	return cmp.Or(s[feature], s["ALL"], including)
}

func errClash(at sql.Pos, base *catalog.Relation, what, feature string) error {
	advice := "OVERWRITING"
	if feature == "CONSTRAINTS" {
		advice = excluding
	}
	return at.Errorf(problem.BadSQL, "%s has %s already; to replace it, write LIKE %[1]s (%[3]s %[4]s)", base.Name, what, advice, feature)
}

// mergeLike completes a definition with the columns of its statement and all that LIKE takes from another table.
func (s *Session) mergeLike(stmt *sql.CreateTable, def *catalog.Definition) error {
	base, err := s.likeBase(stmt.Like.Table)
	if err != nil {
		return err
	}
	if base.StatementKind() != string(sql.KindTable) {
		return stmt.Like.Table.Errorf(problem.BadSQL, "LIKE needs a table, and %s is a %s", base.Name, base.Kind)
	}
	strategies, err := readStrategies(stmt.Like)
	if err != nil {
		return err
	}
	declared := base.Declared
	if infersColumns(&base.Definition) && len(base.Schema.Columns) > 0 {
		declared = catalog.Declaration(base.Schema)
	}
	columns, err := mergeColumns(base, declared, stmt.Columns, strategies)
	if err == nil {
		err = def.AddColumns(columns)
	}
	if err != nil {
		return err
	}
	if declared.Keyed() && strategies.of("CONSTRAINTS") != excluding {
		if len(stmt.PrimaryKey) > 0 {
			return errClash(stmt.PrimaryKey[0].Pos, base, "a primary key", "CONSTRAINTS")
		}
		if err := def.SetKey(catalog.Identifiers(catalog.KeyNames(&declared))); err != nil {
			return err
		}
	}
	if strategy := strategies.of("WATERMARKS"); base.Watermark != nil && strategy != excluding {
		if stmt.Watermark != nil && strategy != overwriting {
			return errClash(stmt.Watermark.Pos, base, "a watermark", "WATERMARKS")
		}
		def.Watermark = cmp.Or(def.Watermark, base.Watermark)
	}
	return s.mergeOptions(stmt, def, base, strategies.of("OPTIONS"))
}

func (s *Session) mergeOptions(stmt *sql.CreateTable, def *catalog.Definition, base *catalog.Relation, strategy string) (err error) {
	if strategy == excluding {
		return nil
	}
	for _, written := range stmt.Options {
		if strategy == including && slices.ContainsFunc(base.Options, func(opt catalog.Option) bool { return opt.Key == written.Key }) {
			return errClash(written.Pos, base, "the option '"+written.Key+"'", "OPTIONS")
		}
	}
	def.Options, err = s.overriding(base.Options, stmt.Like.Table, stmt.Options)
	return err
}

// featureOf returns the feature of LIKE that governs a column, or "" for a physical one.
func featureOf(column sql.ColumnDef) string {
	switch {
	case column.Expr != nil:
		return "GENERATED"
	case column.Metadata:
		return "METADATA"
	}
	return ""
}

// mergeColumns lists the other table's columns, and then those written. One that overwrites keeps its place.
func mergeColumns(base *catalog.Relation, declared row.Schema, written []sql.ColumnDef, strategies likeStrategies) (merged []sql.ColumnDef, err error) {
	for _, stored := range base.Columns {
		column := sql.ColumnDef{Name: stored.Name, ExprSource: stored.Expr, Metadata: stored.Metadata != "", MetadataKey: stored.Metadata, Comment: base.Comments[stored.Name]}
		column.Virtual = !stored.Persisted
		if stored.Expr == "" {
			column.Type = declared.Columns[slices.Index(row.Names(declared.Columns), stored.Name)].Type
		} else if column.Expr, err = sql.ParseExpr(stored.Expr); err != nil {
			return nil, err
		}
		if feature := featureOf(column); feature == "" || strategies.of(feature) != excluding {
			merged = append(merged, column)
		}
	}
	inherited := len(merged)
	for _, column := range written {
		i := slices.IndexFunc(merged[:inherited], func(other sql.ColumnDef) bool { return other.Name == column.Name })
		switch feature := featureOf(column); {
		case i < 0:
			merged = append(merged, column)
		case feature == "" || feature != featureOf(merged[i]):
			return nil, column.Errorf(problem.BadSQL, "%s has a column named %s already", base.Name, column.Name)
		case strategies.of(feature) != overwriting:
			return nil, errClash(column.Pos, base, "the column "+column.Name, feature)
		default:
			merged[i] = column
		}
	}
	return merged, nil
}

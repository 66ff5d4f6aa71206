package sink

import (
	"context"
	"database/sql"
	"regexp"
	"strings"
)

// viewSource finds the tables in a view's definition, which the server rewrites with full names and with JOIN for commas.
var viewSource = regexp.MustCompile("(?:from|join) \\(*`((?:[^`]|``)+)`\\.`((?:[^`]|``)+)`")

// tablesBehind returns the tables that a view reads, or else the target itself. It returns none if the account may not see them all.
func tablesBehind(ctx context.Context, conn *sql.Conn, target *Target, inView bool) ([]*Target, error) {
	found, err := show(ctx, conn, "SELECT table_type AS Type, (SELECT MAX(view_definition) FROM information_schema.views "+
		"WHERE table_schema = ? AND table_name = ?) AS Definition FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
		target.Database, target.Name, target.Database, target.Name)
	switch {
	case err != nil || len(found) == 0 && inView:
		return nil, err
	case len(found) == 0 || found[0]["Type"] != "VIEW":
		return []*Target{target}, nil
	}
	var tables []*Target
	for _, names := range viewSource.FindAllStringSubmatch(found[0]["Definition"], -1) {
		source := &Target{Database: strings.ReplaceAll(names[1], "``", "`"), Name: strings.ReplaceAll(names[2], "``", "`")}
		behind, err := tablesBehind(ctx, conn, source, true)
		if len(behind) == 0 {
			return nil, err
		}
		tables = append(tables, behind...)
	}
	return tables, nil
}

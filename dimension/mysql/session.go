package mysql

import (
	"context"
	"database/sql"
	"strings"

	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
)

// readOnly is refused by servers that only speak MySQL's protocol, such as TiDB.
const readOnly = "SET SESSION TRANSACTION READ ONLY"

// readerSetup makes every server answer alike, whatever its global settings. One statement under
// REPEATABLE READ sees one version. The long write timeout lets the engine pause in the middle of a scan.
func readerSetup(at jdbc.Endpoint) []string {
	settings := "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, net_write_timeout = 600, lock_wait_timeout = 3, " +
		"sql_select_limit = 18446744073709551615, sql_big_selects = 1, group_concat_max_len = 1073741824, " +
		"sql_quote_show_create = 1, sql_mode = REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')"
	// Only MariaDB reads a comment that starts with M, and only MySQL the other. MariaDB keeps too few warnings for checkUncut.
	settings += " /*M!100101 , max_error_count = 1024 */"
	if !strings.Contains(at.Variables, "max_execution_time=") {
		settings += " /*!50708 , max_execution_time = 0 */"
	}
	if !strings.Contains(at.Variables, "max_statement_time=") {
		settings += " /*M!100101 , max_statement_time = 0 */"
	}
	return []string{settings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", readOnly}
}

// checkUncut fails if the last statement built a value too long for the server, which only warns of that.
func (t *table) checkUncut(ctx context.Context, conn *sql.Conn) error {
	const cutByGroupConcat, overPacket = "1260", "1301"
	warnings, err := queryText(ctx, conn, "SHOW WARNINGS")
	for _, warning := range warnings {
		if code, message := warning[1], warning[2]; code == cutByGroupConcat || code == overPacket {
			return problem.New(problem.SourceFailed, "MySQL cut a value of %s short: %s; raise max_allowed_packet there, or select less",
				t.label, message)
		}
	}
	return err
}

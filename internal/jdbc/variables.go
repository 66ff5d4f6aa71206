package jdbc

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/problem"
)

var (
	// passedVariables may be set by a URL. None can hide a row from a scan, or keep a write out of the binlog.
	passedVariables = strings.Fields(`sql_mode foreign_key_checks wait_timeout interactive_timeout net_read_timeout
		innodb_lock_wait_timeout innodb_strict_mode max_execution_time max_statement_time long_query_time optimizer_switch
		optimizer_search_depth sort_buffer_size join_buffer_size tmp_table_size max_heap_table_size max_sort_length
		div_precision_increment lc_time_names default_week_format block_encryption_mode cte_max_recursion_depth
		max_recursive_iterations default_storage_engine storage_engine sql_require_primary_key explicit_defaults_for_timestamp
		information_schema_stats_expiry wsrep_sync_wait aurora_replica_read_consistency`)
	// fixedVariables are those that Joinery's sessions decide for themselves.
	fixedVariables = strings.Fields(`time_zone autocommit transaction_isolation tx_isolation transaction_read_only tx_read_only
		character_set_client character_set_connection character_set_results collation_connection group_concat_max_len
		net_write_timeout lock_wait_timeout sql_select_limit sql_big_selects sql_safe_updates`)

	// A value is a word, a number or quoted text, so that it cannot be read as any other SQL.
	variableAssignment = regexp.MustCompile(
		`(?i)^\s*(?:@@session\.|@@|session\s+)?(@?\w+)\s*=\s*(-?[\w.]+|'[^'\\\x00-\x1f]*'|"[^'"\\\x00-\x1f]*")\s*(?:[,;]|$)`)
)

// parseVariables reads a URL's sessionVariables. It returns those to set as lines of NAME=VALUE.
func parseVariables(text string) (lines string, ignored []string, err error) {
	for strings.TrimSpace(text) != "" {
		match := variableAssignment.FindStringSubmatch(text)
		if match == nil {
			return "", nil, errors.New("must have sessionVariables as NAME=VALUE,NAME=VALUE, where a value is a number, a word or quoted text")
		}
		text = text[len(match[0]):]
		name, value := strings.ToLower(match[1]), match[2]
		if value[0] == '"' {
			value = "'" + value[1:len(value)-1] + "'"
		}
		switch {
		case name[0] == '@' || slices.Contains(passedVariables, name):
			lines += name + "=" + value + "\n"
		case slices.Contains(fixedVariables, name):
			ignored = append(ignored, "sessionVariables="+name)
		default:
			return "", nil, fmt.Errorf("sets the unsupported variable %s in sessionVariables%s", name, problem.Suggest(name, passedVariables))
		}
	}
	return lines, ignored, nil
}

// driverVariables gives the variables in the form that the driver sets when it connects.
func (at Endpoint) driverVariables() map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(at.Variables) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		variables[name] = value
	}
	return variables
}

package sql

import "strings"

type wordSet map[string]bool

func words(list string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// reserved words are names only in backticks or after a dot. Flink reserves many more.
var reserved = words(`AND AS BETWEEN CASE CREATE DISTINCT ELSE EXCEPT FALSE FOR FROM GROUP HAVING IN INSERT
	INTERSECT INTO IS JOIN LIKE NOT NULL ON OR ORDER SELECT TABLE THEN TRUE UNION USING VALUES WHEN WHERE WITH`)

// clauseStarts are names too, but are not taken for an alias that has no AS.
var clauseStarts = words(`ALTER CROSS DESCRIBE DROP END EXPLAIN FETCH FULL INNER LEFT LIMIT MATCH_RECOGNIZE MINUS
	NATURAL OFFSET OUTER PIVOT QUALIFY RIGHT SET SHOW TABLESAMPLE UNPIVOT WINDOW`)

// afterAlias are the keywords that, when misspelt, pass for an alias.
var afterAlias = strings.Fields("FROM WHERE GROUP HAVING ORDER LIMIT JOIN LEFT RIGHT INNER UNION BETWEEN LIKE AND")

var (
	queryStarts    = words("SELECT WITH VALUES")
	queryContinues = words(") UNION INTERSECT EXCEPT ORDER LIMIT OFFSET FETCH")
	niladic        = words("CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP")
)

var (
	intervalUnits = strings.Fields("YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND MILLISECOND")
	timeUnits     = append(strings.Fields(
		"MILLENNIUM CENTURY DECADE ISOYEAR DOW ISODOW DOY MICROSECOND NANOSECOND EPOCH"), intervalUnits...)
)

// Valid Flink that has no place in the tree, by where it is met.
var (
	unsupportedStatements = []string{
		"ADD JAR", "ANALYZE TABLE", "CALL", "COMPILE AND EXECUTE PLAN", "COMPILE PLAN", "DELETE", "LOAD MODULE", "MERGE",
		"REMOVE JAR", "STOP JOB", "TRUNCATE TABLE", "UNLOAD MODULE", "UPDATE", "UPSERT",
	}
	unsupportedObjects    = []string{"FUNCTION", "MATERIALIZED TABLE", "MODEL", "SYSTEM FUNCTION", "UNIQUE INDEX"}
	unsupportedListings   = []string{"FULL MODULES", "JARS", "MATERIALIZED TABLES", "MODELS", "MODULES", "PARTITIONS", "PROCEDURES", "USER FUNCTIONS"}
	unsupportedDescribes  = []string{"CATALOG", "DATABASE", "EXTENDED", "FUNCTION", "JOB", "MATERIALIZED TABLE", "MODEL"}
	unsupportedExplains   = words("CHANGELOG_MODE ESTIMATED_COST JSON_EXECUTION_PLAN PLAN_ADVICE")
	unsupportedAfterTable = words("MATCH_RECOGNIZE PIVOT TABLESAMPLE UNPIVOT")
	unsupportedTypes      = words("DESCRIPTOR RAW STRUCTURED VARIANT")
)

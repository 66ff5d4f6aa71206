package catalog

// The fixed numbers of the engine's own maps and log channels. Data folders hold them, so they never change.
const (
	DeltasChannel uint64 = iota + 1
	DefinitionsMap
	ScriptsMap
	CursorsMap
	RepliesMap
	FailuresMap
	FailureIndexMap
	FailureRingMap
	StatusMap
	CollationsMap
	DedupKeysMap
	LastFixedID = iota
)

// FailuresName is the system table that lists the rows which views have left out.
const FailuresName = "joinery_errors"

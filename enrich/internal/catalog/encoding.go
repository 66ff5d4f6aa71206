package catalog

import "encoding/json"

type plainDefinition Definition

// storedDefinition spells the kind as data folders have it: a class, and flags that tell tables apart.
type storedDefinition struct {
	*plainDefinition
	Class    Class `json:"kind"`
	Scanned  bool  `json:"scanned,omitempty"`
	LookedUp bool  `json:"looked_up,omitempty"`
}

// MarshalJSON writes the stored form.
func (def Definition) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedDefinition{(*plainDefinition)(&def), def.Kind.Class(), def.Kind == Dimension, def.Kind == Remote})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (def *Definition) UnmarshalJSON(data []byte) error {
	stored := storedDefinition{plainDefinition: (*plainDefinition)(def)}
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Class != ClassTable:
		def.Kind = map[Class]Kind{ClassView: View, ClassSink: Sink, ClassMonitor: Monitor, ClassIndex: Index}[stored.Class]
	case stored.Scanned:
		def.Kind = Dimension
	case stored.LookedUp:
		def.Kind = Remote
	case def.RowsMap != 0:
		def.Kind = Updating
	default:
		def.Kind = Stream
	}
	return err
}

// queryRevision numbers the meaning of expressions. A query stored with an older revision has state that the former
// functions made. It starts on those functions, so that it retracts only rows that it gave, and is then rebuilt.
const queryRevision = 1

type plainQuery QueryDefinition

type storedQuery struct {
	*plainQuery
	Revision int `json:"revision,omitempty"`
}

// MarshalJSON adds the revision.
func (q *QueryDefinition) MarshalJSON() ([]byte, error) {
	stored := storedQuery{(*plainQuery)(q), queryRevision}
	if q.Former {
		stored.Revision = 0
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (q *QueryDefinition) UnmarshalJSON(data []byte) error {
	stored := storedQuery{plainQuery: (*plainQuery)(q)}
	err := json.Unmarshal(data, &stored)
	q.Former = stored.Revision < queryRevision
	return err
}

// MustMarshal encodes one of the engine's own types, which cannot fail.
func MustMarshal(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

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

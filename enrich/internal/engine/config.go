package engine

import (
	"log/slog"
	"time"

	"github.com/joinery/joinery/connector"
)

// Config says how to open an Engine.
type Config struct {
	// Dir is the data folder. If empty, a temporary one is used and removed by Close.
	Dir string
	// Memory bounds the state held in memory, in bytes; the rest is read from disk. 0 means 256 MiB.
	Memory int64
	// MaxDisk bounds the data folder, in bytes. 0 means no bound but the disk's.
	MaxDisk int64
	// Files is the only folder whose files an untrusted script may name. If empty, it may name none.
	Files string
	// Connectors maps each value of 'connector' but "http" to its factory.
	Connectors map[string]connector.Factory
	// Monitor serves CREATE MONITOR.
	Monitor connector.MonitorFactory
	// Functions and Aggregates add to those built in. A data folder needs the ones that its views call.
	Functions  []Function
	Aggregates []Aggregate
	Logger     *slog.Logger
	// OnFatal, if set, is called once, when storage fails or a transaction panics. From then on every call returns that
	// error, until the folder is closed and opened again. OnFatal must not wait for any call on the engine, even Close.
	OnFatal func(error)
	// Now replaces the clock behind PROCTIME(), retention and expiry.
	Now func() time.Time
	// ScriptsFollow says that the caller will run its named scripts and then call FollowVariables. A table that both
	// a script and a variable have changed then changes once, so that a new destination gets no row of the old query.
	ScriptsFollow bool
}

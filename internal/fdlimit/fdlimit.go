// Package fdlimit divides the file descriptors that the process may have open, so that connections cannot take
// those that storage needs.
package fdlimit

// assumed stands in for the limit where there is none, or it is higher than anything could use.
const assumed = 1 << 20

// Shares are numbers of descriptors. What they leave over is for the log, files being written, and connectors.
type Shares struct {
	// Limit is the process's own.
	Limit int
	// State is for the files that the state store keeps open.
	State int
	// Connections is for clients of the HTTP server, and Excess for those past it, while they are being refused.
	Connections, Excess int
	// Subscribers and Queued are the parts of Connections that streams and waiting reads may take. The rest is always
	// there for posts and probes.
	Subscribers, Queued int
}

// Current divides the process's limit.
func Current() Shares { return Divide(limit()) }

// Divide divides a limit.
func Divide(limit int) Shares {
	state := min(max(limit/8, 64), 1000)
	others := min(max(limit/8, 48), 1000)
	excess := min(max(limit/32, 4), 128)
	connections := max(limit-state-others-excess, 16)
	queued := min(connections/8, 1000)
	return Shares{
		Limit: limit, State: state, Connections: connections, Excess: excess,
		Subscribers: connections - 2*queued, Queued: queued,
	}
}

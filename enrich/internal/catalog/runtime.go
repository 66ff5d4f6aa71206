package catalog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// Runtime is the part of a relation that changes as it runs. A relation that is redefined in place keeps it.
type Runtime struct {
	LastChange atomic.Uint64
	// LastExtraRows is the last transaction that gave a sink rows other than the changes of its query.
	LastExtraRows atomic.Uint64
	Changes       atomic.Int64
	FailedRows    atomic.Int64
	RowCount      atomic.Int64
	Lookups       operator.LookupCounts
	LastError     atomic.Pointer[string]
	// HeldUp says that LastError is about a query's timers or its expiry.
	HeldUp    atomic.Bool
	Freshness freshness
	Notes     atomic.Pointer[[]string] // what is amiss with a monitor's tables
	// loadedBy is the link that has read a connector.Loader's backlog, which was all committed by transaction loadedAt.
	loadedBy atomic.Pointer[Link]
	LoadedAt atomic.Uint64
	// Forgetful is the relation's ID once its query has lost a row to a TTL. An ID is used because a sink keeps its
	// Runtime when it gets a new one.
	Forgetful atomic.Uint64
	// Working is held by the one scan, source or delivery that may run for the relation.
	Working *semaphore.Weighted
}

// NewRuntime returns that of a relation which has not run yet.
func NewRuntime() *Runtime { return &Runtime{Working: semaphore.NewWeighted(1)} }

func (s *Runtime) SetError(err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	s.LastError.Store(&text)
}

// LastError returns why the latest scan, read or delivery failed, or "" after a success.
func (r *Relation) LastError() string {
	if err := r.CheckRunning(); err != nil {
		return err.Error()
	}
	if cause := r.Runtime.LastError.Load(); cause != nil {
		return *cause
	}
	return ""
}

// HasForgotten reports whether r's query has lost a row to a state TTL.
func (r *Relation) HasForgotten() bool { return r.Runtime.Forgetful.Load() == r.ID }

type freshness struct {
	Version         atomic.Pointer[connector.Version]
	Scans, Failures atomic.Int64
	Scanning        atomic.Bool
	Scanned         atomic.Int64 // rows read by the scan under way
	Saved           time.Time    // guarded by Runtime.Working
}

// sourceTag tells a position under one definition of a table from one under another.
func (r *Relation) sourceTag() []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(fmt.Append(nil, r.Options, r.Link.Traits.RowsKey, row.Names(r.Stored.Columns))))
}

func (r *Relation) SetVersion(version connector.Version) {
	kept := &connector.Version{AsOf: version.AsOf, Tier: version.Tier, Copied: version.Copied}
	if version.Position != nil {
		kept.Position = append(r.sourceTag(), version.Position...)
	}
	r.Runtime.Freshness.Version.Store(kept)
}

// ScanPosition returns where the last scan ended, unless the table has been redefined since.
func (r *Relation) ScanPosition() []byte {
	if version := r.Runtime.Freshness.Version.Load(); version != nil {
		if position, current := bytes.CutPrefix(version.Position, r.sourceTag()); current {
			return position
		}
	}
	return nil
}

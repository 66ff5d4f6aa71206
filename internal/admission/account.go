package admission

import (
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

// recentShortage is how long after a refusal those who hold memory count as being in the way.
const recentShortage = 5 * time.Second

// An Account is the memory that all of a server's clients hold together. Each kind of holder has a limit of its own,
// but those add up to several times what the process may take.
type Account struct {
	Bodies, Subscribers, Feeds, Inboxes, Scans, Results Share
	// MakeRoom, if it is set, frees some memory that its holder has no right to keep, and reports whether there was any.
	MakeRoom func() bool

	memory int64
	// commonLimit bounds what all shares take above their floors.
	commonLimit int64
	lastShort   atomic.Int64 // in Unix milliseconds
}

// A Share counts the bytes of one kind of holder. Those up to its floor are always granted, so that no kind can shut
// out another. The rest come from what all kinds have in common.
type Share struct {
	atomic.Int64
	account *Account
	floor   int64
}

// NewAccount returns an account that gives out about nine tenths of memory. The rest is left for the garbage that its holders make.
func NewAccount(memory int64) *Account {
	a := &Account{memory: memory, commonLimit: memory / 16 * 11}
	for share, floor := range map[*Share]int64{
		&a.Bodies: memory / 16, &a.Results: memory / 16, &a.Inboxes: memory / 32,
		&a.Subscribers: memory / 64, &a.Feeds: memory / 64, &a.Scans: memory / 64,
	} {
		share.account, share.floor = a, floor
	}
	return a
}

// common returns what a share, or all of them, have taken above the floor.
func (s *Share) common() int64 { return max(s.Load()-s.floor, 0) }

func (a *Account) common() int64 {
	return a.Bodies.common() + a.Subscribers.common() + a.Feeds.common() + a.Inboxes.common() + a.Scans.common() + a.Results.common()
}

// IsOverdrawn reports whether the share holds more than the account has room for. Its holder must then give some back.
func (s *Share) IsOverdrawn() bool { return s.IsOverdrawnBy(0) }

// IsOverdrawnBy is IsOverdrawn for a request that holds so many bytes. One that is about alone may hold any number,
// since it could never do better by trying again.
func (s *Share) IsOverdrawnBy(own int64) bool {
	a := s.account
	if s.common() == 0 || a.common() <= a.commonLimit || a.common() <= own {
		return false
	}
	a.lastShort.Store(time.Now().UnixMilli())
	return true
}

// FitsAlone reports whether the share is within the whole of the memory, of which no other has need.
func (s *Share) FitsAlone() bool {
	held := s.Load()
	return held <= s.account.memory && !s.IsOverdrawnBy(held)
}

// TryAdd adds bytes to the share, for a request that holds so many already, if the account has room for them.
func (s *Share) TryAdd(bytes, own int64) bool {
	s.Add(bytes)
	for s.IsOverdrawnBy(own + bytes) {
		if makeRoom := s.account.MakeRoom; makeRoom == nil || !makeRoom() {
			s.Add(-bytes)
			return false
		}
	}
	return true
}

func (a *Account) isShort() bool {
	return time.Since(time.UnixMilli(a.lastShort.Load())) < recentShortage
}

// Refusal is the error for a request that the account has no room for.
func (a *Account) Refusal() error {
	return problem.New(problem.Overloaded, "the %d MB that --memory allows all clients together is in use: bodies hold %d MB, "+
		"subscribers %d MB, and scans and results %d MB; nothing was applied, so try again, or raise it", a.memory>>20,
		a.Bodies.Load()>>20, (a.Subscribers.Load()+a.Feeds.Load()+a.Inboxes.Load())>>20, (a.Scans.Load()+a.Results.Load())>>20)
}

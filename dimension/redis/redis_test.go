package redis

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/testservices"
)

// hourly is so slow that no lease runs out, and no follower loses patience, unless a test makes it.
var hourly = connector.Schedule{Interval: time.Hour}

func filledLedger(rows int, name string) *ledger {
	l := new(ledger)
	for id := range int64(rows) {
		l.set(id+1, fmt.Sprint(name, id+1))
	}
	return l
}

// pair returns a scanner and a follower of it.
func pair(t *testing.T, cache *Cache, source ledgerSource) (scanner, follower *keeper) {
	source.schedule = hourly
	scanner = newKeeper(t, cache, source).scan(connector.FirstLoad)
	scanner.published()
	follower = newKeeper(t, cache, source).scan(connector.FirstLoad).scan(connector.Periodic)
	scanner.scan(connector.Periodic).published()
	follower.scan(connector.Periodic).wantCurrent()
	return scanner, follower
}

func TestAFollowerTakesOnlyTheChangesAndNeverReadsTheSource(t *testing.T) {
	for _, byGone := range []bool{false, true} {
		l := filledLedger(5000, "a")
		scanner, follower := pair(t, openCache(t, testservices.Redis(t).URL), ledgerSource{ledger: l, byGone: byGone})
		if follower.source.sent != 0 {
			t.Errorf("a current copy was there, yet %d rows came from the source", follower.source.sent)
		}
		scans, bases := follower.source.scans, map[blobID]bool{}
		for round := range int64(40) {
			l.set(round+1, strings.Repeat("long", 1000))
			l.set(round+100, "")
			l.set(round+99, "back")
			bases[scanner.scan(connector.Periodic).published().Base.Manifest] = true
			if round%2 == 0 {
				continue
			}
			follower.scan(connector.Periodic).wantCurrent()
			if follower.received > 6 || follower.version.Tier != "redis" || !follower.version.Copied {
				t.Fatalf("six writes came as %d rows from %s", follower.received, follower.version.Tier)
			}
		}
		if len(bases) < 2 || len(bases) > 4 || follower.source.scans != scans {
			t.Errorf("there were %d bases, and the follower scanned %d times", len(bases), follower.source.scans-scans)
		}
		// The follower takes over from the scanner's Position.
		noError(t, scanner.table.Close())
		l.set(1, "last")
		follower.scan(connector.Periodic).wantCurrent().published()
		if follower.source.sent != 1 {
			t.Errorf("the new scanner read %d rows", follower.source.sent)
		}
		l.set(2, "")
		l.set(3, "unpublished")
		if late := newKeeper(t, follower.table.cache, ledgerSource{ledger: l, byGone: byGone}).scan(connector.FirstLoad).wantCurrent(); late.source.sent != 1 {
			t.Errorf("a new server read %d rows from the source", late.source.sent)
		}
	}
}

func TestAFollowerReportsTheAgeOfTheScannersRead(t *testing.T) {
	scanner, follower := pair(t, openCache(t, testservices.Redis(t).URL), ledgerSource{ledger: filledLedger(3, "a"), wholeOnly: true})
	before := follower.version.AsOf
	time.Sleep(300 * time.Millisecond)
	scanner.scan(connector.Periodic).published()
	time.Sleep(50 * time.Millisecond)
	if got := follower.scan(connector.Periodic).version.AsOf; !got.After(before) || got.After(scanner.version.AsOf.Add(time.Millisecond)) || follower.received != 0 {
		t.Errorf("the follower got %d rows as of %v; the scanner read at %v", follower.received, got, scanner.version.AsOf)
	}
}

func TestNoServerGoesBackWhateverRedisHolds(t *testing.T) {
	cache, random := openCache(t, testservices.Redis(t).URL), rand.New(rand.NewPCG(5, 5))
	l, ctx := filledLedger(20, ""), t.Context()
	servers, versions := make([]*keeper, 3), make([]int, 3)
	for i := range servers {
		servers[i] = newKeeper(t, cache, ledgerSource{ledger: l, schedule: hourly, byGone: i == 1}).scan(connector.FirstLoad)
	}
	history, backups, followed := map[int]map[int64]string{}, []map[string]string{{}}, 0
	for step := 2; step < 1500; step++ {
		l.set(1, strconv.Itoa(step))
		l.set(2+random.Int64N(30), []string{"", "x", "y"}[random.IntN(3)])
		history[step] = maps.Clone(l.rows)
		i := random.IntN(len(servers))
		switch k, draw := servers[i], random.IntN(50); draw {
		case 0:
			backup := map[string]string{}
			for _, key := range cache.client.Keys(ctx, "*").Val() {
				backup[key] = cache.client.Dump(ctx, key).Val()
			}
			backups = append(backups, backup)
		case 1:
			restore := cache.client.TxPipeline()
			restore.FlushAll(ctx)
			for key, dump := range backups[random.IntN(len(backups))] {
				if dump != "" {
					restore.Restore(ctx, key, time.Hour, dump)
				}
			}
			_, err := restore.Exec(ctx)
			noError(t, err)
		case 2, 3:
			cache.client.Del(ctx, k.table.store.key(leaseKey))
		case 4:
			noError(t, k.table.Close())
			k.start(cache)
		case 5, 6:
			k.scan(connector.Manual).wantCurrent()
		default:
			k.scan(connector.Periodic)
			if k.version.Tier == "redis" && k.received > 0 {
				followed++
			}
		}
		version, _ := strconv.Atoi(servers[i].held()[1])
		if version < versions[i] || version > 1 && !maps.Equal(servers[i].held(), history[version]) {
			t.Fatalf("step %d: server %d went from version %d to %v", step, i, versions[i], servers[i].held())
		}
		versions[i] = version
	}
	if followed < 20 {
		t.Errorf("only %d versions came through Redis", followed)
	}
}

func TestOnlyTheLeaseHolderMovesThePointerAndOnlyForACommit(t *testing.T) {
	l := filledLedger(3, "a")
	scanner, follower := pair(t, openCache(t, testservices.Redis(t).URL), ledgerSource{ledger: l})
	before := scanner.published()
	if err := follower.table.store.swap(t.Context(), follower.table.candidacy(), &pointer{}, nil); !errors.Is(err, errLeaseLost) {
		t.Errorf("a swap without the lease gave %v", err)
	}
	l.set(1, "")
	scanner.refuses = true
	scanner.scan(connector.Periodic)
	noError(t, scanner.table.Close())
	if seen, err := follower.table.findCopy(t.Context()); err != nil || seen.copy.Stamp != before.Stamp {
		t.Errorf("a version that the engine refused was published (%v)", err)
	}
}

func TestAWokenSourceIsAlwaysReadAndLeavesAWarmStart(t *testing.T) {
	cache, l := openCache(t, testservices.Redis(t).URL), filledLedger(3, "a")
	woken := ledgerSource{ledger: l, schedule: connector.Schedule{Interval: time.Hour, Wake: make(chan struct{})}}
	first := newKeeper(t, cache, woken).scan(connector.FirstLoad)
	first.published()
	second := newKeeper(t, cache, woken).scan(connector.FirstLoad)
	for i := range int64(50) {
		l.set(i%5, fmt.Sprint(i))
		l.set((i+2)%5, "")
		first.scan(connector.Periodic).wantCurrent()
		second.scan(connector.Periodic).wantCurrent()
	}
	first.published()
	woken.err = errDown
	newKeeper(t, cache, woken).scan(connector.FirstLoad).wantCurrent()
}

func TestOnlyAnUnreachableSourceLetsAnUncheckedCopyServe(t *testing.T) {
	cache, l := openCache(t, testservices.Redis(t).URL), filledLedger(3, "a")
	newKeeper(t, cache, ledgerSource{ledger: l}).scan(connector.FirstLoad).published()
	down := newKeeper(t, cache, ledgerSource{ledger: l, err: errDown})
	if got, err := down.table.Describe(t.Context()); err != nil || shapeOf(&got) != shapeOf(&nameSchema) {
		t.Errorf("Describe = %v, %v", got, err)
	}
	if down.scan(connector.FirstLoad).wantCurrent().try(connector.Manual) == nil {
		t.Error("a manual refresh used the copy")
	}
	if newKeeper(t, cache, ledgerSource{ledger: l, err: errors.New("denied")}).try(connector.FirstLoad) == nil {
		t.Error("a refusal used the copy")
	}
}

func TestALargeCopyIsRebuiltFromTheEngineAfterAFlushOrDamage(t *testing.T) {
	cache, l := openCache(t, testservices.Redis(t).URL), filledLedger(maxRecordedBytes/1000+100, strings.Repeat("n", 1000))
	scanner, ctx := newKeeper(t, cache, ledgerSource{ledger: l}).scan(connector.FirstLoad), t.Context()
	warmStarts := func() bool {
		k := newKeeper(t, cache, ledgerSource{ledger: l, err: errDown})
		defer k.table.Close()
		return k.try(connector.FirstLoad) == nil && maps.Equal(k.held(), l.rows)
	}
	waitUntil(t, "it is published", warmStarts)
	cache.client.FlushAll(ctx)
	chunks, err := scanner.table.store.chunks(ctx, scanner.published().Base.Manifest)
	noError(t, err)
	cache.client.Set(ctx, scanner.table.store.key(string(chunks[3])), "\x01\x00x", time.Hour)
	waitUntil(t, "it is repaired", warmStarts)
	for _, key := range cache.client.Keys(ctx, "*").Val() {
		if cache.client.PTTL(ctx, key).Val() == -1 || strings.Contains(key, "hunter2") {
			t.Errorf("key %s never expires, or shows the password", key)
		}
	}
	if scanner.source.scans != 1 {
		t.Errorf("the source was scanned %d times", scanner.source.scans)
	}
}

func TestARefreshThatAFullRedisRefusesWithdrawsTheCopy(t *testing.T) {
	server, l := testservices.Redis(t), filledLedger(3, "a")
	cache := openCache(t, server.URL)
	k := newKeeper(t, cache, ledgerSource{ledger: l}).scan(connector.FirstLoad)
	k.published()
	server.Do(t, "CONFIG", "SET", "maxmemory", "1")
	l.set(1, "new")
	k.scan(connector.Manual).wantCurrent()
	waitUntil(t, "the copy is gone", func() bool { return server.Do(t, "EXISTS", k.table.store.key(pointerKey)) == int64(0) })
	server.Do(t, "CONFIG", "SET", "maxmemory", "0")
	k.published()
	newKeeper(t, cache, ledgerSource{ledger: l, err: errDown}).scan(connector.FirstLoad).wantCurrent()
}

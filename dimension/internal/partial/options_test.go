package partial

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
)

type with = map[string]string

func TestLookupOptionsMeanWhatTheyDoInFlink(t *testing.T) {
	for _, c := range []struct {
		options with
		differs func(*Policy)
	}{
		{with{"lookup.cache": "partial"}, func(*Policy) {}},
		{with{optionMaxRows: "9", "refresh-interval": "manual"}, func(p *Policy) { p.MaxRows, p.AfterWrite = 9, Forever }},
		{with{optionOldMaxRows: "9", optionOldTTL: "1h", optionOldAbsence: "false"}, func(p *Policy) { p.MaxRows, p.AfterWrite, p.Absence = 9, time.Hour, false }},
		{with{optionOldTTL: "1 h", optionAfterWrite: "1 min", optionRetries: "0"}, func(p *Policy) { p.AfterWrite, p.Retries = time.Minute, 0 }},
		{with{optionAfterAccess: "1 h"}, func(p *Policy) { p.AfterWrite, p.AfterAccess = Forever, time.Hour }},
		{with{optionAfterWrite: "1 h", "max-staleness": "1 s"}, func(p *Policy) { p.AfterWrite = time.Second }},
		{with{optionMaxMemory: "2 GiB"}, func(p *Policy) { p.MaxBytes = 2 << 30 }},
		{with{"lookup.cache": "NONE"}, func(p *Policy) { *p = Policy{Retries: 3, RetryWithin: retryWindow} }},
	} {
		want := Policy{
			MaxRows: math.MaxInt64, MaxBytes: 64 << 20, AfterWrite: 5 * time.Second, AfterAccess: Forever,
			Absence: true, Retries: 3, RetryWithin: retryWindow,
		}
		c.differs(&want)
		options := connector.NewOptions(c.options)
		got := ReadOptions(options, options.Schedule())
		if warnings, err := options.Check(); got.Policy != want || !got.LookedUp || err != nil || warnings != nil {
			t.Errorf("%v gave %+v, %v, %v", c.options, got, warnings, err)
		}
	}
}

func TestFullCacheOptionsAreHonouredOrRefusedByName(t *testing.T) {
	full := ReadOptions(connector.NewOptions(with{optionReloadInterval: "1 h"}), connector.Schedule{})
	if full.LookedUp || !full.Chosen || full.Schedule.Interval != time.Hour {
		t.Errorf("the table is %+v", full)
	}
	for key, value := range (with{
		optionReloadStrategy: "TIMED", optionReloadTime: "10:15", optionReloadMode: "FIXED_RATE", optionReloadInterval: "0",
		optionMaxMemory: "12", optionMaxRows: "-2", optionAfterWrite: "soon",
	}) {
		options := connector.NewOptions(with{key: value})
		ReadOptions(options, connector.Schedule{})
		if _, err := options.Check(); err == nil || !strings.HasPrefix(err.Error(), "option '"+key+"'") {
			t.Errorf("%s = %s gave %v", key, value, err)
		}
	}
}

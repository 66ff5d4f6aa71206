package mysql

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/partial"
)

func TestLookupOptionsMeanWhatTheyDoInFlink(t *testing.T) {
	for _, c := range []struct {
		options with
		differs func(*partial.Policy)
	}{
		{with{"lookup.cache": "partial"}, func(*partial.Policy) {}},
		{with{optionMaxRows: "9", "refresh-interval": "manual"}, func(p *partial.Policy) { p.MaxRows, p.AfterWrite = 9, partial.Forever }},
		{with{optionOldMaxRows: "9", optionOldTTL: "1h", optionOldAbsence: "false"}, func(p *partial.Policy) { p.MaxRows, p.AfterWrite, p.Absence = 9, time.Hour, false }},
		{with{optionOldTTL: "1 h", optionAfterWrite: "1 min", optionRetries: "0"}, func(p *partial.Policy) { p.AfterWrite, p.Retries = time.Minute, 0 }},
		{with{optionAfterAccess: "1 h"}, func(p *partial.Policy) { p.AfterWrite, p.AfterAccess = partial.Forever, time.Hour }},
		{with{optionAfterWrite: "1 h", "max-staleness": "1 s"}, func(p *partial.Policy) { p.AfterWrite = time.Second }},
		{with{optionMaxMemory: "2 GiB"}, func(p *partial.Policy) { p.MaxBytes = 2 << 30 }},
		{with{"lookup.cache": "NONE"}, func(p *partial.Policy) { *p = partial.Policy{Retries: 3, RetryWithin: retryWindow} }},
	} {
		want := partial.Policy{
			MaxRows: math.MaxInt64, MaxBytes: 64 << 20, AfterWrite: 5 * time.Second, AfterAccess: partial.Forever,
			Absence: true, Retries: 3, RetryWithin: retryWindow,
		}
		c.differs(&want)
		options := connector.NewOptions(c.options)
		got, lookedUp := (&table{schedule: options.Schedule()}).readPolicy(options)
		if warnings, err := options.Check(); got != want || !lookedUp || err != nil || warnings != nil {
			t.Errorf("%v gave %+v, %v, %v", c.options, got, warnings, err)
		}
	}
}

func TestFullCacheOptionsAreHonouredOrRefusedByName(t *testing.T) {
	options, full := connector.NewOptions(with{optionReloadInterval: "1 h"}), &table{}
	if _, lookedUp := full.readPolicy(options); lookedUp || !full.anySize || full.schedule.Interval != time.Hour {
		t.Errorf("the table is %+v", full)
	}
	for key, value := range (with{
		optionReloadStrategy: "TIMED", optionReloadTime: "10:15", optionReloadMode: "FIXED_RATE", optionReloadInterval: "0",
		optionMaxMemory: "12", optionMaxRows: "-2", optionAfterWrite: "soon",
	}) {
		options := connector.NewOptions(with{key: value})
		(&table{}).readPolicy(options)
		if _, err := options.Check(); err == nil || !strings.HasPrefix(err.Error(), "option '"+key+"'") {
			t.Errorf("%s = %s gave %v", key, value, err)
		}
	}
}

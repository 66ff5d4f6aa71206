package kafka

import (
	"errors"
	"testing"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

func TestARoundEndsBeforeAChangeThatCannotBeEncoded(t *testing.T) {
	failure := errors.New("the registry is down")
	e := &encoder{layout: &layout{mode: changelog.Retract}, valueIndexes: []int{0}, timeIndex: -1, headersIndex: -1}
	e.appendValue = func(dst []byte, _ changelog.Op, _, values []row.Value) ([]byte, error) {
		if values[0].Int() < 0 {
			return nil, failure
		}
		return append(dst, 'x'), nil
	}
	changes := []changelog.Change{
		{Op: changelog.Insert, Row: []row.Value{row.Int(1)}},
		{Op: changelog.UpdateBefore, Row: []row.Value{row.Int(1)}},
		{Op: changelog.UpdateAfter, Row: []row.Value{row.Int(-1)}},
	}
	var r round
	if taken, err := e.fill(&r, changes); taken != 1 || err != nil || len(r.records) != 1 || string(r.value(&r.records[0])) != "x" {
		t.Errorf("it took %d changes as %d records: %v", taken, len(r.records), err)
	}
	if taken, err := e.fill(&r, changes[1:]); taken != 0 || !errors.Is(err, failure) {
		t.Errorf("it took %d changes: %v", taken, err)
	}
}

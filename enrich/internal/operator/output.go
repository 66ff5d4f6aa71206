package operator

import (
	"slices"

	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/tag"
	"github.com/joinery/joinery/row"
)

// Output turns what a query's last operator emits into the query's net changes.
type Output struct {
	// Indirect makes every row go through Emit, so that a test can compare the two paths.
	Indirect bool
	Netter   *change.Netter

	set    *change.Set
	pairer change.Pairer
	// paired holds while no key can have been emitted twice, and netting once there has been a retraction.
	paired, netting bool
}

// Emission says what a query can emit in one run.
type Emission uint8

// The emissions.
const (
	AnyChanges Emission = iota
	OnlyInserts
	// Pairs has each key once: as a retraction, an insertion, or both in that order.
	Pairs
)

// Collect adds to set the net changes that run emits. key is the query's, if it has one.
func (o *Output) Collect(tx *ApplyContext, set *change.Set, key []int, emission Emission, run func(Emit)) {
	o.set, tx.output = set, o
	defer func() { o.set, tx.output = nil, nil }()
	o.paired, o.netting = emission == Pairs, false
	if emission == OnlyInserts {
		run(set.Insert)
	} else {
		o.Netter.Begin(key)
		o.pairer.Begin(set, key)
		run(o.add)
		o.pairer.Finish()
		o.Netter.Finish(set)
	}
}

func (o *Output) add(b *row.Batch) {
	switch {
	case o.paired:
		o.pairer.AddBatch(b)
	case o.netting:
		o.Netter.AddBatch(b)
	case slices.Min(b.Weights) >= 0: // insertions alone are net as they are, and are all that most events cause in a join
		o.set.Insert(b)
	default:
		o.netting = true
		o.Netter.TakeBack(o.set, b.Width)
		o.Netter.AddBatch(b)
	}
}

// unpair says that the run may emit a key again, as when it runs in parts. The Output may be nil.
func (o *Output) unpair() {
	if o != nil {
		o.paired = false
	}
}

// inserts returns the set to which a directWriter may add encoded insertions, or nil if it must emit them.
func (o *Output) inserts() *change.Set {
	if o == nil || o.Indirect || o.netting {
		return nil
	}
	return o.set
}

// pairs is inserts for the net change of a key that is written once in the run.
func (o *Output) pairs() *change.Set {
	if o == nil || !o.paired {
		return nil
	}
	return o.inserts()
}

// A directWriter is an operator that has its rows encoded already. As a query's last, it can write them to the
// Output's set as they are, which spares decoding them and encoding them again.
type directWriter interface {
	prepareDirect()
}

// WriteDirect tells an operator that it is the last of its query.
func WriteDirect(last Operator) {
	if writer, ok := last.(directWriter); ok {
		writer.prepareDirect()
	}
}

// encodedSize returns the bytes of the value that b starts with.
func encodedSize(b []byte) int {
	size := int(tag.Sizes[b[0]])
	if size == 0 {
		_, size = row.DecodeValue(b)
	}
	return size
}

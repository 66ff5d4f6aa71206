package build

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/history"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// advance takes the changes in the draft's transaction through every build.
func (d *Draft) advance() {
	d.run(d.builds)
	if copies := d.erasure.asked.copies; len(copies) > 0 {
		defer d.noteAsked()()
		d.run(copies)
	}
	d.flow.Clear()
}

// following lists the builds, and the copies of queries that an ERASE runs beside them.
func (d *Draft) following() []*build { return slices.Concat(d.builds, d.erasure.asked.copies) }

func (d *Draft) run(builds []*build) {
	flow := d.flow
	for _, b := range builds {
		q := b.relation
		if q.Program == nil || !slices.ContainsFunc(q.Program.Reads, flow.HasChanges) || d.IsStale(q) {
			continue
		}
		flow.Failures = b.failures
		if b.continues {
			d.pinLookups(q, func() { flow.ApplyQuery(q, func(*row.Batch) {}) })
		} else {
			d.pinLookups(q, func() { flow.RunQuery(q) })
			b.collect(flow)
			for _, visit := range b.followers {
				flow.Changes(q.ID, commit.EachRow(func(values []row.Value, weight int64) { visit(values, weight, flow.Time) }))
			}
		}
		b.failures, flow.Failures = flow.Failures, commit.FailureList{}
	}
}

func (b *build) collect(flow *commit.Flow) {
	if b.rows != nil && b.relation.IsLogged() {
		b.dateRows(flow)
		flow.ChangesOf(b.relation.ID).Set.Each(b.rows.AddEncoded)
	}
}

// dateRows gives the rows that follow the time and the transaction of what a flow is taking in.
func (b *build) dateRows(flow *commit.Flow) {
	b.rows.At(flow.Time)
	b.rows.From(flow.Origin)
}

// lookUpFrom has the builds see tables as they were at each transaction that they have yet to follow, up to a given one.
// The answers that they fetch are kept, as those of a post are.
func (d *Draft) lookUpFrom(to uint64) *history.Lookups {
	lookups := d.past.NewLookups(to)
	for _, b := range d.following() {
		for _, input := range b.relation.Inputs {
			if d.IsPublished(input) || input.Kind == catalog.Remote {
				lookups.Add(input, d.seq)
			}
		}
	}
	d.flow.Past = lookups
	return lookups
}

func (d *Draft) endLookups(lookups *history.Lookups) {
	lookups.Close()
	d.flow.Run, d.flow.Origin = operator.Run{}, d.past.Now()
}

// catchUp takes the builds through what was committed since they last looked, and returns how many rows that was.
func (d *Draft) catchUp(to uint64) (rows int, err error) {
	if to == d.seq {
		return 0, d.Refusal
	}
	if err := d.followSinks(to); err != nil {
		return 0, err
	}
	d.followWidened(to)
	flow, lookups := d.flow, d.lookUpFrom(to)
	defer d.endLookups(lookups)
	var inputs []*catalog.Relation
	var changes []history.Steps
	for _, b := range d.following() {
		for _, input := range b.relation.Inputs {
			if d.IsPublished(input) && slices.Contains(b.relation.Program.Reads, input.ID) && !slices.Contains(inputs, input) {
				inputs, changes = append(inputs, input), append(changes, d.past.Changes(input, d.seq, to))
			}
		}
	}
	took := d.newRace(inputs)
	for step := range history.Merge(changes...) {
		if step.Rows.Len() > 0 {
			err = d.checkNotAwaiting(step.Of)
		}
		if err = cmp.Or(err, d.Context.Err()); err != nil {
			return rows, err
		}
		if err := d.pace(); err != nil {
			return rows, err
		}
		lookups.Seq, flow.Origin = step.Seq, step.Seq
		feed(flow, step)
		d.advance()
		rows += step.Rows.Len()
		took(step.Rows.Len())
	}
	d.seq = to
	return rows, cmp.Or(d.Refusal, d.past.Err)
}

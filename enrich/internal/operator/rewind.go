package operator

import "slices"

// Rewind takes back each watermark that an older version let an event move into the future, along with those of
// the operators that followed it. recount gives a clock's true watermark. It reports whether there was any.
func (t *Timeline) Rewind(tx *ApplyContext, recount func(*Clock) int64) (rewound bool) {
	latest := int64(EndOfTime)
	for _, c := range t.Clocks {
		c.load(&tx.Env)
		if len(c.State.Get(nil)) != shortClockState || c.mark <= c.latest(c.heard) {
			continue
		}
		c.mark = recount(c)
		c.highest, latest, rewound = c.mark, min(latest, c.latest(c.heard)), true
		c.save()
	}
	// Each agenda comes after those of its inputs. One at the end of time got there because its input ended.
	for _, a := range t.Agendas {
		if mark, _ := a.Input(tx); a.reached() > max(latest, mark) && !a.hasEnded() {
			a.mark = mark
			a.Spans.Put(nil, le.AppendUint64(nil, uint64(mark)))
		}
	}
	return rewound
}

// HasEnded reports whether the end of an input has taken an operator past every time.
func (t *Timeline) HasEnded() bool { return slices.ContainsFunc(t.Agendas, (*Agenda).hasEnded) }

func (a *Agenda) hasEnded() bool { return a.reached() >= EndOfTime/2 }

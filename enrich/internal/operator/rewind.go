package operator

import "slices"

// Rewind takes back each watermark that an older version let an event move into the future, along with those of
// the operators that followed it. recount gives a clock's true watermark. It reports whether there was any.
func (t *Timeline) Rewind(tx *ApplyContext, recount func(*Clock) int64) (rewound bool) {
	latest := int64(EndOfTime)
	for _, c := range t.Clocks {
		c.load(&tx.Env)
		if len(c.State.Get(nil)) != shortClockState || c.mark <= c.latest(c.lastEvent) {
			continue
		}
		c.mark = recount(c)
		c.highest, latest, rewound = c.mark, min(latest, c.latest(c.lastEvent)), true
		c.save()
	}
	// Each queue comes after those of its inputs. One at the end of time got there because its input ended.
	for _, q := range t.Queues {
		if mark, _ := q.Input(tx); q.watermark() > max(latest, mark) && !q.hasEnded() {
			q.mark = mark
			q.Spans.Put(nil, le.AppendUint64(nil, uint64(mark)))
		}
	}
	return rewound
}

// HasEnded reports whether the end of an input has taken an operator past every time.
func (t *Timeline) HasEnded() bool { return slices.ContainsFunc(t.Queues, (*TimerQueue).hasEnded) }

func (q *TimerQueue) hasEnded() bool { return q.watermark() >= EndOfTime/2 }

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/problem"
)

// maxNotes bounds the ignored fields and failing views that are named.
const maxNotes = 100

// totals is what the server has confirmed.
type totals struct {
	records                        int // of the file, skipped ones included
	line                           int // the last of them ends here
	accepted, duplicates, rejected int
	noted                          []string
}

// badRecord is a record that was refused or left out, at its line in the file.
type badRecord struct {
	line   int
	detail string
}

func (r badRecord) Error() string { return fmt.Sprintf("%d: %s", r.line, printable(r.detail)) }

// locate puts the server's complaint about a line of the batch in terms of the file, and of flags.
func (u *upload) locate(line int, detail string) badRecord {
	for _, setting := range decode.Parameters {
		detail = strings.ReplaceAll(detail, " "+decode.AsParameter(setting, ""), " "+asFlag(setting, ""))
	}
	return badRecord{u.batch.fileLine(line), detail}
}

// record counts the batch as taken, and prints what the reply has to say of it.
func (u *upload) record(reply client.PostReply) {
	t := &u.totals
	t.records += u.batch.records
	t.line = u.batch.lastLine
	t.accepted += reply.Accepted
	t.duplicates += orZero(reply.Duplicates)
	t.rejected += orZero(reply.RejectedCount) + len(u.batch.broken)
	for _, field := range orZero(reply.IgnoredFields) {
		u.noteOnce("field "+field, fmt.Sprintf("%s has no column for the field %q, which is ignored", u.table, field))
	}
	for _, failure := range orZero(reply.Errors) {
		u.noteOnce("view "+failure.View, fmt.Sprintf("view %s left out rows, which joinery_errors lists: %s", failure.View, failure.Detail))
	}
	for _, late := range orZero(reply.Late) {
		u.noteOnce("late "+late.View, fmt.Sprintf("view %s found events late, behind its watermark; late_rows in its status counts them", late.View))
	}
	skipped := u.batch.broken
	for _, rejection := range orZero(reply.Rejected) {
		skipped = append(skipped, u.locate(rejection.Line, rejection.Detail))
	}
	slices.SortStableFunc(skipped, func(a, b badRecord) int { return cmp.Compare(a.line, b.line) })
	for _, bad := range skipped {
		u.note("%s:%v", u.file, bad)
	}
	if unlisted := orZero(reply.RejectedCount) - len(orZero(reply.Rejected)); unlisted > 0 {
		u.note("%s: and %d more up to line %d; --batch 1000 lists them all", u.file, unlisted, t.line)
	}
	u.progress.draw(t.accepted)
}

func (u *upload) note(format string, args ...any) {
	u.progress.clear()
	fmt.Fprintln(u.Err, printable(fmt.Sprintf(format, args...)))
}

func (u *upload) noteOnce(subject, warning string) {
	if len(u.totals.noted) < maxNotes && !slices.Contains(u.totals.noted, subject) {
		u.totals.noted = append(u.totals.noted, subject)
		u.note("warning: %s", warning)
	}
}

func (u *upload) summarize() error {
	summary := fmt.Sprintf("posted %s to %s", counted(u.totals.accepted, "event"), printable(u.table))
	if u.totals.duplicates > 0 {
		summary += "; left out " + counted(u.totals.duplicates, "duplicate")
	}
	if u.totals.rejected > 0 {
		summary += "; skipped " + counted(u.totals.rejected, "bad event")
	}
	_, err := fmt.Fprintln(u.Out, summary)
	return err
}

// orderAdvice is a further line for someone who has put a file where the table's name goes.
func (u *upload) orderAdvice() string {
	if info, err := os.Stat(u.table); err != nil || info.IsDir() {
		return ""
	}
	return "\nName the table first: joinery post TABLE " + printable(shellWord(u.table))
}

// explain says what went wrong, what was taken, and how to go on.
func (u *upload) explain(ctx context.Context, err error) error {
	cause, advice := printable(err.Error()), "To go on, run the same command"
	refusal, isRefusal := errors.AsType[refused](err)
	_, isCut := errors.AsType[*unanswered](err)
	bad, isBad := errors.AsType[badRecord](err)
	fault, isFault := errors.AsType[*problem.Error](err) // after which nothing shows where the next record starts
	if isFault {
		bad = badRecord{fault.Line, fault.Detail}
	}
	switch {
	case ctx.Err() != nil:
		cause = "interrupted"
	case isBad && u.OnError != "skip":
		cause, advice = u.file+":"+bad.Error(), "Correct the line or add --on-error skip, and run the same command"
	case isBad, isFault:
		cause, advice = u.file+":"+bad.Error(), "Correct the file, and run the same command"
	case statusOf(err) == http.StatusNotFound:
		cause += u.orderAdvice()
	case statusOf(err) == http.StatusRequestEntityTooLarge:
		advice = "Lower --batch, and run the same command"
	case isRefusal && refusal.Code == string(problem.KeyReused):
		return fmt.Errorf("%s:%d: under --key %s, the server has already taken a different batch that starts here; "+
			"the file or the flags have changed.\nThis run took %s. To post the rest as new events, use another --key and --skip %d",
			u.file, u.batch.firstLine, u.Key, counted(u.totals.accepted, "event"), u.totals.records)
	case !isRefusal && !isCut && u.batch.records == 0 && !errors.Is(err, errNotJoinery):
		cause = u.file + ": " + cause
	}

	lines := []string{cause, "Nothing was taken."}
	if u.totals.line > 0 {
		lines[1] = fmt.Sprintf("Taken: %s, up to line %d.", counted(u.totals.accepted, "event"), u.totals.line)
	} else if u.inDoubt {
		lines = lines[:1]
	}
	switch {
	case u.inDoubt:
		lines = append(lines, fmt.Sprintf("Lines %d to %d may have been taken.", u.batch.firstLine, u.batch.lastLine),
			fmt.Sprintf("%s within 24 hours with --skip %d --key %s, which takes them only once.", advice, u.totals.records, shellWord(u.Key)))
	case u.totals.records > 0 && u.batch.records+u.totals.line > 0:
		lines = append(lines, fmt.Sprintf("%s with --skip %d", advice, u.totals.records))
	case u.batch.records > 0:
		lines = append(lines, advice+".")
	}
	return errors.New(strings.Join(lines, "\n"))
}

const (
	barWidth     = 24
	redrawPeriod = 100 * time.Millisecond
	eraseLine    = "\r\x1b[K"
)

// progress is a bar on a terminal's last line. Elsewhere it prints nothing.
type progress struct {
	source         io.Reader
	out            io.Writer
	enabled, shown bool
	size           int64 // 0 if unknown
	read           atomic.Int64
	started, drawn time.Time
}

// Read counts the bytes that are read from the source.
func (p *progress) Read(into []byte) (int, error) {
	n, err := p.source.Read(into)
	p.read.Add(int64(n))
	return n, err
}

func (p *progress) draw(events int) {
	if !p.enabled || p.shown && time.Since(p.drawn) < redrawPeriod {
		return
	}
	line := progressLine(events, p.read.Load(), p.size, time.Since(p.started))
	// A line that wraps could not be erased.
	fmt.Fprint(p.out, eraseLine+line[:min(len(line), max(terminalWidth(p.out)-1, 0))])
	p.shown, p.drawn = true, time.Now()
}

func progressLine(events int, read, size int64, elapsed time.Duration) string {
	line := fmt.Sprintf("%s  %.0f/s", counted(events, "event"), float64(events)/elapsed.Seconds())
	if size == 0 || read == 0 {
		return line
	}
	done := min(float64(read)/float64(size), 1)
	left := time.Duration(float64(elapsed) * (1 - done) / done).Round(time.Second)
	return fmt.Sprintf("[%-*s] %3d%%  %s  %s left", barWidth, strings.Repeat("=", int(done*barWidth)), int(done*100), line, left)
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.out, eraseLine)
		p.shown = false
	}
}

package cli

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"
)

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

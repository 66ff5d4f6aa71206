package console_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/css"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"

	"github.com/joinery/joinery/internal/testservices/browser"
)

// watchFrames scrolls the grid a row at every frame, and notes the time between frames.
const watchFrames = `{
	const grid = document.querySelector(".rows .grid");
	const gaps = [];
	let last;
	const frame = () => {
		const now = performance.now();
		if (last) gaps.push(now - last);
		last = now;
		grid.scrollTop += 28;
		requestAnimationFrame(frame);
	};
	requestAnimationFrame(frame);
	window.frameFigures = () => {
		const sorted = gaps.toSorted((a, b) => a - b);
		return JSON.stringify({
			"frames/s": 1000 * gaps.length / gaps.reduce((sum, gap) => sum + gap),
			"p50-frame-ms": sorted[sorted.length >> 1],
			"p99-frame-ms": sorted[Math.floor(sorted.length * 0.99)],
			"max-frame-ms": sorted.at(-1),
		});
	};
}`

// idleFrameRate is the most that the browser will draw.
const idleFrameRate = `(async () => {
	const frame = () => new Promise(requestAnimationFrame);
	await frame();
	const start = performance.now();
	for (let i = 0; i < 60; i++) await frame();
	return 60_000 / (performance.now() - start);
})()`

// BenchmarkLiveGrid shows a view of 100,000 rows, of which 10,000 are updated a second. An iteration is one second.
func BenchmarkLiveGrid(b *testing.B) {
	const rows, updatesPerSecond, postsPerSecond = 100_000, 10_000, 50
	s := serve(b)
	s.SQL(`CREATE TABLE sales (item INT, amount DECIMAL(10, 2));
		CREATE VIEW totals AS SELECT item, COUNT(*) AS n, SUM(amount) AS total FROM sales GROUP BY item`)
	s.Post("sales", numbered(`{"item": %d, "amount": 1}`, 0, rows)).Is(200)
	p := open(b, browser.Start(b), s.URL+"/healthz")
	ceiling, _ := strconv.ParseFloat(p.eval(idleFrameRate), 64)
	p.do(chromedp.Navigate(s.URL + "/#/view/totals"))
	p.shows(".size", "100,000 rows")
	p.eval("(() => " + watchFrames + ")()")
	if _, err := chromedp.Call(p.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"}); err != nil {
		b.Fatal(err)
	}

	// chromedp's inspectors would have the page report every read and every changed element.
	for _, disable := range []cdp.Command[cdp.Empty, cdp.Empty]{network.Disable, css.Disable, dom.Disable} {
		if _, err := chromedp.Call(p.ctx, disable, cdp.Empty{}); err != nil {
			b.Fatal(err)
		}
	}

	var (
		items  = rand.Perm(rows)
		sent   int
		reply  struct{ Seq uint64 }
		events bytes.Buffer
		start  = time.Now()
	)
	for b.Loop() {
		for range postsPerSecond {
			events.Reset()
			for range updatesPerSecond / postsPerSecond {
				fmt.Fprintf(&events, `{"item": %d, "amount": 2.5}`+"\n", items[sent%rows])
				sent++
			}
			time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / updatesPerSecond)))
			s.Post("sales", events.String()).Is(200).Decode(&reply)
		}
	}
	end := time.Now()
	p.expect(`document.querySelector('.changelog [aria-rowindex="2"]').children[1].textContent`, fmt.Sprint(reply.Seq))
	b.ReportMetric(float64(time.Since(end).Milliseconds()), "behind-ms")
	b.ReportMetric(float64(sent)/end.Sub(start).Seconds(), "updates/s")
	b.ReportMetric(100*p.metric("TaskDuration")/time.Since(start).Seconds(), "%page-cpu")
	b.ReportMetric(p.metric("JSHeapUsedSize")/1e6, "heap-MB")
	b.ReportMetric(ceiling, "idle-frames/s")
	var figures map[string]float64
	if err := json.Unmarshal([]byte(p.eval("frameFigures()")), &figures); err != nil {
		b.Fatal(err)
	}
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

// metric returns one of Chromium's figures for the page.
func (p tab) metric(name string) float64 {
	result, err := chromedp.Call(p.ctx, performance.GetMetrics, cdp.Empty{})
	if err != nil {
		p.t.Fatal(err)
	}
	for _, metric := range result.Metrics {
		if metric.Name == name {
			return metric.Value
		}
	}
	p.t.Fatalf("Chromium has no metric %s", name)
	return 0
}

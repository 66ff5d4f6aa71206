// Package browser starts headless Chromium for tests and benchmarks.
//
// The program is the one that JOINERY_TEST_CHROMIUM names, or else chromium on PATH.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/joinery/joinery/internal/testservices"
)

const (
	startTimeout = 2 * time.Minute
	testTimeout  = 5 * time.Minute
)

// Start runs a browser with an empty profile until the test ends, and returns its first tab, for chromedp.Do and Run.
// chromedp.NewContext on that opens another tab.
func Start(t testing.TB) context.Context {
	t.Helper()
	testservices.NotShort(t)
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	t.Cleanup(cancel)
	tab, stop, err := Launch(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return tab
}

// Launch is Start for a program that is not a test.
func Launch(ctx context.Context) (tab context.Context, stop func(), err error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("JOINERY_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		return nil, nil, fmt.Errorf("run `scripts/install-services browser`, or set JOINERY_TEST_CHROMIUM to Chromium's path: %w", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program),
		chromedp.WSURLReadTimeout(startTimeout),
		chromedp.WindowSize(1440, 900),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root with its sandbox
	)
	allocator, stopProgram := chromedp.NewExecAllocator(ctx, options...)
	tab, closeTab := chromedp.NewContext(allocator)
	stop = func() {
		closeTab()
		stopProgram()
	}
	if err := chromedp.Do(tab); err != nil {
		stop()
		return nil, nil, fmt.Errorf("starting %s: %w", program, err)
	}
	return tab, stop, nil
}

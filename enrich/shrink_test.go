package enrich

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// seeds returns how many seeded rounds a test runs. JOINERY_TEST_ROUNDS multiplies them, for a soak.
func seeds(full int) int {
	factor, _ := strconv.Atoi(os.Getenv("JOINERY_TEST_ROUNDS"))
	return testservices.Scale(full) * max(factor, 1)
}

const (
	shrinkTime = time.Minute
	// maxChoices stops a step whose shrunk choices send a generator round in circles.
	maxChoices = 50_000
)

// checkProperty runs a property once for each seed. It shrinks the first failure, and reports the steps that are left.
func checkProperty(t *testing.T, count int, property func(*trial)) {
	var shrunk atomic.Bool
	for seed := range seeds(count) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			tr := &trial{TB: t, random: rand.New(rand.NewPCG(uint64(seed), 1))}
			if !tr.fails(property) {
				return
			}
			if shrunk.Swap(true) {
				t.Fatalf("%s\nTo see the steps, run this seed alone.", tr.failure)
			}
			tr = shrink(tr, property)
			t.Fatalf("%s\nafter these steps:\n%s", tr.failure, strings.Join(tr.history, "\n"))
		})
	}
}

// A trial is one run of a property. It records each step's random choices, so that the run can be repeated with
// fewer steps and lower choices. Generators must therefore give their simplest result for a choice of 0.
type trial struct {
	testing.TB
	random *rand.Rand // nil in a replay
	// replayed and made hold the choices of each step, or nil for one that is left out. The first are made before any step.
	replayed, made [][]int
	history        []string
	cleanups       []func()

	failed  atomic.Bool
	failure string
	// symptom is the failure without its particulars. Shrinking must not trade it for another.
	symptom string
}

// stopped is the value with which a trial's goroutine unwinds.
type stopped struct{}

// IntN makes a choice below n.
func (t *trial) IntN(n int) int {
	step := len(t.made) - 1
	choice, at := 0, len(t.made[step])
	switch {
	case t.random != nil:
		choice = t.random.IntN(n)
	case at > maxChoices:
		panic(stopped{})
	case at < len(t.replayed[step]):
		choice = min(t.replayed[step][at], n-1)
	}
	t.made[step] = append(t.made[step], choice)
	return choice
}

// oneIn is true once in n times.
func (t *trial) oneIn(n int) bool { return t.IntN(n) == n-1 }

func pick[T any](r interface{ IntN(int) int }, choices ...T) T { return choices[r.IntN(len(choices))] }

// try runs a step that shrinking may leave out.
func (t *trial) try(step func()) {
	if t.random == nil && len(t.made) == len(t.replayed) {
		panic(stopped{})
	}
	if t.random == nil && t.replayed[len(t.made)] == nil {
		t.made = append(t.made, nil)
		return
	}
	t.made = append(t.made, []int{})
	step()
}

// do adds a line to the steps that a failure reports, and returns it.
func (t *trial) do(format string, args ...any) string {
	line := fmt.Sprintf(format, args...)
	t.history = append(t.history, strings.TrimSpace(line))
	return line
}

var digits = regexp.MustCompile(`\d+`)

func (t *trial) Errorf(format string, args ...any) {
	if t.failed.Swap(true) {
		return
	}
	t.failure, t.symptom = fmt.Sprintf(format, args...), format
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			t.symptom += digits.ReplaceAllString(err.Error(), "")
		}
	}
}

func (t *trial) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	panic(stopped{})
}

func (t *trial) Error(args ...any) { t.Errorf(strings.Repeat("%v ", len(args)), args...) }
func (t *trial) Fatal(args ...any) { t.Fatalf(strings.Repeat("%v ", len(args)), args...) }
func (t *trial) Cleanup(f func())  { t.cleanups = append(t.cleanups, f) }

func (t *trial) fails(property func(*trial)) bool {
	t.made = [][]int{{}}
	t.catch(func() { property(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.catch(cleanup)
	}
	return t.failed.Load()
}

func (t *trial) catch(f func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (stopped{}) {
			t.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	f()
}

// weight is what shrinking brings down: first the number of steps, and then their choices.
func (t *trial) weight() []int {
	var steps, nonZero, sum int
	for _, choices := range t.made {
		if choices != nil {
			steps++
		}
		for _, choice := range choices {
			nonZero += min(choice, 1)
			sum += choice
		}
	}
	return []int{steps, nonZero, sum}
}

type shrinker struct {
	best     *trial
	property func(*trial)
	deadline time.Time
}

// shrink returns the simplest trial that it can find with the same symptom.
func shrink(failed *trial, property func(*trial)) *trial {
	s := shrinker{failed, property, time.Now().Add(shrinkTime)}
	for before := (*trial)(nil); before != s.best; {
		before = s.best
		s.dropSteps()
		for step := 0; step < len(s.best.made); step++ {
			s.lowerChoices(step)
		}
	}
	return s.best
}

// attempt replays the best trial's choices after an edit, and keeps the result if it fails alike and is simpler.
func (s *shrinker) attempt(edit func(steps [][]int)) bool {
	steps := make([][]int, len(s.best.made))
	for i, choices := range s.best.made {
		steps[i] = slices.Clone(choices)
	}
	edit(steps)
	if time.Now().After(s.deadline) || slices.EqualFunc(steps, s.best.made, func(a, b []int) bool { return (a == nil) == (b == nil) && slices.Equal(a, b) }) {
		return false
	}
	t := &trial{TB: s.best.TB, replayed: steps}
	if !t.fails(s.property) || t.symptom != s.best.symptom || slices.Compare(t.weight(), s.best.weight()) >= 0 {
		return false
	}
	s.best = t
	return true
}

func (s *shrinker) dropSteps() {
	for _, size := range []int{16, 4, 1} {
		for end := len(s.best.made); end > 1; end = min(end-size, len(s.best.made)) {
			s.attempt(func(steps [][]int) { clear(steps[max(end-size, 1):end]) })
		}
	}
}

// lowerChoices zeroes runs of a step's choices, cuts runs out so that a part takes the place of the whole, and lowers single ones.
func (s *shrinker) lowerChoices(step int) {
	isLeft := func(at int) bool {
		return step < len(s.best.made) && at < len(s.best.made[step]) && slices.Max(s.best.made[step][at:]) > 0
	}
	for _, size := range []int{32, 8, 4, 3, 2, 1} {
		for at := 0; isLeft(at); at += max(size/4, 1) {
			end := min(at+size, len(s.best.made[step]))
			_ = s.attempt(func(steps [][]int) { clear(steps[step][at:end]) }) ||
				s.attempt(func(steps [][]int) { steps[step] = slices.Delete(steps[step], at, end) }) ||
				size == 1 && s.attempt(func(steps [][]int) { steps[step][at] = max(steps[step][at]-1, 0) })
		}
	}
}

func TestAFailureShrinksToTheStepsThatCauseIt(t *testing.T) {
	property := func(t *trial) {
		armed := false
		for range 200 {
			t.try(func() {
				n := t.IntN(20)
				t.do("%d", n)
				if armed && n == 3 {
					t.Fatal("a 3 follows a large number")
				}
				armed = armed || n >= 15
			})
		}
	}
	failed := &trial{TB: t, random: rand.New(rand.NewPCG(1, 1))}
	if !failed.fails(property) {
		t.Fatal("the property holds")
	}
	if got := shrink(failed, property).history; !slices.Equal(got, []string{"15", "3"}) {
		t.Errorf("%v shrinks to %v", failed.history, got)
	}
}

package enrich

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestScripts runs testdata/*.test; testdata/README.md describes the commands.
func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.test")
	if len(paths) == 0 {
		t.Fatal("no scripts in testdata")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range parseScript(string(content)) {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".test")+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				r := scriptRun{brokers: new(brokers)}
				r.harness = newHarness(t, withTestFunctions, r.brokers.connect, withAbandonedPosts(uint64(c.commands[0].line)))
				for i, command := range c.commands {
					r.place = fmt.Sprintf("%s:%d", path, command.line)
					r.run(command)
					if expected := i+1 < len(c.commands) && c.commands[i+1].words[0] == "fails"; r.err != nil && !expected {
						t.Fatalf("%s: %v", r.place, r.err)
					}
					r.followViews()
				}
			})
		}
	}
}

type scriptCase struct {
	name     string
	commands []command
}

type command struct {
	line  int
	words []string
	body  []string
}

func parseScript(content string) (cases []scriptCase) {
	for i, line := range strings.Split(content, "\n") {
		text := strings.TrimSpace(line)
		if name, starts := strings.CutPrefix(line, "case "); starts {
			cases = append(cases, scriptCase{name: name})
		} else if text != "" && !strings.HasPrefix(text, "#") {
			commands := &cases[len(cases)-1].commands
			if line[0] != ' ' {
				*commands = append(*commands, command{line: i + 1, words: strings.Fields(line)})
			} else {
				last := &(*commands)[len(*commands)-1]
				last.body = append(last.body, strings.TrimPrefix(line, "  "))
			}
		}
	}
	return cases
}

type scriptRun struct {
	*harness
	place   string
	brokers *brokers
	results []Result
	plan    []Effect // of the last sql or apply
	late    []string // of the last post
	err     error
}

func (r *scriptRun) run(c command) {
	r.t.Helper()
	ctx, body, name := context.Background(), strings.Join(c.body, "\n"), ""
	if len(c.words) > 1 {
		name = c.words[1]
	}
	has := func(flag string) bool { return slices.Contains(c.words[1:], flag) }
	switch c.words[0] {
	case "sql":
		r.results, r.err = r.Exec(ctx, Script{SQL: body, Name: name, Trusted: name != ""})
		r.plan = nil
		for _, result := range r.results {
			r.plan = append(r.plan, result.Effects...)
		}
	case "apply":
		r.applyFiles(c)
	case "post":
		r.late, r.err = r.postForLate(Post{Table: name, Delete: has("delete"), Each: has("each")}, body)
	case "partitions", "produce", "silence", "outage":
		r.must(r.brokers.run(c))
	case "source":
		r.setSource(name, body)
	case "refresh":
		_, r.err = r.Refresh(ctx, name, has("force"))
	case "down", "up":
		topic := r.topic(name)
		r.mu.Lock()
		delete(r.sources, name)
		topic.down = c.words[0] == "down"
		r.mu.Unlock()
	case "restart":
		r.restart()
	case "crash":
		r.crash(0, 0)
	case "trim":
		r.rotateLog()
		r.checkpoint()
		r.trim(has("tight"))
	case "wait":
		d, err := time.ParseDuration(name)
		r.must(err)
		r.pass(d)
	default:
		r.check(c, name)
	}
}

func (r *scriptRun) check(c command, name string) {
	r.t.Helper()
	sorted := func(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
	switch c.words[0] {
	case "fails":
		if want := strings.Join(c.words[1:], " "); r.err == nil || !strings.Contains(r.err.Error(), want) {
			r.t.Fatalf("%s: got the error %v, want one with %q", r.place, r.err, want)
		}
		r.err = nil
	case "plan":
		r.equal(r.place, planLines(r.plan, r.results), c.body)
	case "rows":
		r.equal(r.place, r.rows(name, 2), sorted(c.body))
	case "changes":
		f := r.follow(name)
		r.equal(r.place, f.seen, c.body)
		f.seen = nil
	case "late":
		r.equal(r.place, []string{fmt.Sprint(r.reader(name).Info().Status.LateRows)}, c.words[2:])
	case "future":
		r.equal(r.place, []string{fmt.Sprint(r.reader(name).Info().Status.FutureRows)}, c.words[2:])
	case "reply":
		r.equal(r.place, r.late, sorted(c.body))
	case "replay":
		r.checkReplay(r.place, name)
	case "asked":
		r.mu.Lock()
		asked := r.asked
		r.asked = nil
		r.mu.Unlock()
		r.equal(r.place, asked, c.body)
	case "skip":
		r.follow(name).seen = nil
	case "records":
		topic := r.delivered(name)
		r.equal(r.place, topic.records, c.body)
		topic.records = nil
	case "topic":
		r.equal(r.place, slices.Sorted(maps.Values(r.delivered(name).latest)), sorted(c.body))
	case "stored", "gone":
		if files := r.holders(name); (len(files) > 0) != (c.words[0] == "stored") {
			r.t.Fatalf("%s: %s is in the files %v", r.place, name, files)
		}
	case "result":
		var got []string
		last := r.results[len(r.results)-1]
		for _, values := range last.Rows {
			got = append(got, strings.Split(printRow(last.Columns, values), "\n")...)
		}
		got = append(got, last.Warnings...)
		if name != "ordered" {
			got, c.body = sorted(got), sorted(c.body)
		}
		r.equal(r.place, got, c.body)
	default:
		r.t.Fatalf("%s: unknown command %s", r.place, c.words[0])
	}
}

// followViews checks, after every command, that each subscriber's fold is the rows.
func (r *scriptRun) followViews() {
	r.t.Helper()
	for _, info := range append(r.List(KindView), r.List(KindTable)...) {
		if info.Connector == "remote" {
			continue
		}
		fold := r.follow(info.Name).rows()
		// Retention takes rows away with no change, so only what can update must agree once time has passed.
		if !info.AppendOnly || !r.timePassed {
			r.equal(r.place+": the fold of "+info.Name, fold, r.rows(info.Name, 3))
		}
	}
}

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// runTests runs joinery test, and returns all that it prints, and its exit code.
func runTests(t *testing.T, args ...string) (string, int) {
	t.Helper()
	cmd := command(t, nil, append([]string{"test"}, args...)...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

func TestEveryExampleHasATestThatPasses(t *testing.T) {
	examples, _ := filepath.Abs("../../examples")
	output, code := runTests(t, examples)
	if code != 0 {
		t.Fatal(output)
	}
	scripts, _ := filepath.Glob(filepath.Join(examples, "*", "*.sql"))
	if len(scripts) == 0 {
		t.Fatal("no example has a script")
	}
	for _, script := range scripts {
		dir, test := filepath.Dir(script), strings.TrimSuffix(script, ".sql")+".test"
		ran := strings.Contains(output, "ok    "+test+": ")
		// A program with functions of its own runs its cases from a Go test.
		if goTest, err := os.ReadFile(filepath.Join(dir, "main_test.go")); err == nil {
			test = strings.TrimSuffix(script, ".sql") + ".cases"
			ran = strings.Contains(string(goTest), filepath.Base(test))
		}
		cases, _ := os.ReadFile(test)
		if !ran || !slices.Contains(strings.Split(string(cases), "\n"), "script "+filepath.Base(script)) {
			t.Errorf("%s needs a test in %s", script, test)
		}
		if readme, _ := os.ReadFile(filepath.Join(dir, "README.md")); !strings.Contains(string(readme), filepath.Base(test)) {
			t.Errorf("the README does not mention %s", test)
		}
	}
}

func TestTheExitCodeTellsAFailedTestFromBadUsage(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"p.sql": "CREATE TABLE t (id INT)", "p.test": "script p.sql\ncase c\nexpect t\n  id\n  1"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{dir}, 1, `missing  1\n\n0 passed, 1 failed\n$`},
		{nil, 2, `^usage: joinery test FILE…`},
		{[]string{"--nope", dir}, 2, `^unknown flag: --nope`},
		{[]string{"absent.test"}, 2, `^cannot read the tests`},
		{[]string{t.TempDir()}, 2, `has no file that ends with \.test`},
	} {
		if output, code := runTests(t, c.args...); code != c.code || !regexp.MustCompile(c.want).MatchString(output) {
			t.Errorf("%v exits with %d, not %d, or lacks %s:\n%s", c.args, code, c.code, c.want, output)
		}
	}
}

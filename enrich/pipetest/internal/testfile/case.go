package testfile

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
)

// defaultClock is late, so that the times in most events are past ones, which move a watermark.
var defaultClock = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Read returns a file's cases. It fails if what they share is at fault; the fault of one case is in its Err.
func Read(path string) ([]Case, error) {
	lines, err := readLines(path)
	if err != nil {
		return nil, err
	}
	commands, err := splitCommands(lines)
	if err != nil {
		return nil, err
	}
	top := Case{Variables: map[string]string{}, Clock: defaultClock}
	own, commands := untilCase(commands)
	if err := top.add(own); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(top.Steps, isExpectation); i >= 0 {
		return nil, top.Steps[i].Errorf("an expectation belongs in a case; put a line such as \"case orders are totalled\" above it")
	}
	if len(commands) == 0 {
		return nil, Place{path, 1}.Errorf("the file has no case, so it tests nothing")
	}
	var cases []Case
	for len(commands) > 0 {
		c := top
		c.Place, c.Name, c.Shared, c.Steps = commands[0].Place, commands[0].rest, top.Steps, nil
		c.Variables, c.Tables = maps.Clone(top.Variables), slices.Clone(top.Tables)
		own, commands = untilCase(commands[1:])
		c.Err = c.add(own)
		if c.Err == nil {
			c.Err = c.checkComplete()
		}
		cases = append(cases, c)
	}
	return cases, nil
}

func isExpectation(s Step) bool { return s.Verb.Expects() }

func untilCase(commands []command) (before, rest []command) {
	if i := slices.IndexFunc(commands, func(c command) bool { return c.word == "case" }); i >= 0 {
		return commands[:i], commands[i:]
	}
	return commands, nil
}

func (c *Case) checkComplete() error {
	switch {
	case c.Name == "":
		return c.Errorf("a case needs a name, as in \"case orders are totalled\"")
	case c.Script.Files == nil:
		return c.Errorf("no script is named; start the file with a line such as \"script shop.sql\"")
	case !slices.ContainsFunc(c.Steps, isExpectation):
		return c.Errorf("this case expects nothing, so it cannot fail; add an \"expect\"")
	}
	return nil
}

// setups are the commands that say how a case starts.
var setups = map[string]func(*Case, command) error{
	"script": (*Case).setScript, "set": (*Case).setVariable, "clock": (*Case).setClock,
	"table": (*Case).setTable, "collation": (*Case).setCollation,
}

// add takes the commands of a case, or of the top of the file.
func (c *Case) add(commands []command) error {
	for _, cmd := range commands {
		setUp, parse := setups[cmd.word], steps[cmd.word]
		switch {
		case setUp == nil && parse == nil:
			return cmd.errUnknown()
		case len(cmd.body) > 0 && !slices.Contains(haveBodies, cmd.word):
			return cmd.body[0].Errorf("nothing may be indented under %q", cmd.word)
		case setUp != nil && len(c.Steps) > 0:
			return cmd.Errorf("%q says how a case starts, so it must come before the step on line %d", cmd.word, c.Steps[0].Line)
		case setUp != nil:
			if err := setUp(c, cmd); err != nil {
				return err
			}
		default:
			step := Step{Place: cmd.Place}
			if err := parse(&step, cmd); err != nil {
				return err
			}
			if step.Verb == ExpectError && (len(c.Steps) == 0 || isExpectation(c.Steps[len(c.Steps)-1])) {
				return cmd.Errorf("\"expect error\" must come straight after the step that is refused")
			}
			c.Steps = append(c.Steps, step)
		}
	}
	return nil
}

var (
	commandWords = []string{"script", "set", "clock", "table", "collation", "case", "post", "update", "delete", "end", "wait", "sql", "apply", "expect"}
	haveBodies   = []string{"table", "post", "update", "delete", "sql", "expect"}
)

func (c command) errUnknown() error {
	if c.word == "create" || c.word == "--" {
		return c.Errorf("this is SQL, not a test; a test is a file of its own, which names the pipeline in a line such as \"script shop.sql\"")
	}
	return c.Errorf("%q is not a command%s", c.word, problem.Suggest(c.word, commandWords).Or(
		"; rows must be indented further than their command, which is one of "+strings.Join(commandWords, ", ")))
}

// match splits what follows a command's word, or says how that is written.
func (c command) match(form *regexp.Regexp, usage string) ([]string, error) {
	parts := form.FindStringSubmatch(c.rest)
	if parts == nil {
		return nil, c.Errorf("write this as: %s", usage)
	}
	return parts, nil
}

const (
	namePart = "(`[^`]+`|[^\\s(]+)"
	listPart = `(?:\s*\((.+)\))?`
	fromPart = `(?:\s+from\s+(.+))?`
)

func form(parts ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)^` + strings.Join(parts, "") + `$`)
}

func unquote(name string) string { return strings.Trim(strings.TrimSpace(name), "`") }

var (
	variableForm  = form(`([a-z_]\w*)\s*=\s*(?:'(.*)'|"(.*)"|(.*))`)
	tableForm     = form(namePart, listPart, fromPart)
	collationForm = form(namePart, listPart, `\s+(\w+)`)
)

func (c *Case) setScript(cmd command) error {
	if c.Script.Line > c.Line {
		return cmd.Errorf("line %d names a script already; to test several together, list them all there", c.Script.Line)
	}
	c.Script = Step{Place: cmd.Place}
	return c.Script.parseApply(cmd)
}

func (c *Case) setVariable(cmd command) error {
	parts, err := cmd.match(variableForm, "set NAME = VALUE")
	if err == nil {
		c.Variables[parts[1]] = parts[2] + parts[3] + parts[4]
	}
	return err
}

func (c *Case) setClock(cmd command) (err error) {
	c.Clock, err = cmd.parseTime(cmd.rest)
	return err
}

// table returns the table of that name, which it adds if need be.
func (c *Case) table(at Place, name string) *Table {
	i := slices.IndexFunc(c.Tables, func(t Table) bool { return strings.EqualFold(t.Name, name) })
	if i < 0 {
		i, c.Tables = len(c.Tables), append(c.Tables, Table{Place: at, Name: name})
	}
	return &c.Tables[i]
}

// setTable replaces the rows that the top of the file gave, and its columns only if there are new ones.
func (c *Case) setTable(cmd command) error {
	parts, err := cmd.match(tableForm, "table NAME [(COLUMNS)] [from FILE]")
	if err != nil {
		return err
	}
	t := c.table(cmd.Place, unquote(parts[1]))
	if t.Rows.Line > c.Line {
		return cmd.Errorf("line %d gives the rows of %s already", t.Rows.Line, t.Name)
	}
	if parts[2] != "" {
		columns, err := enrich.ParseColumns(parts[2])
		if err != nil {
			return cmd.Errorf("the columns of %s: %s", t.Name, problem.From(err, problem.BadSQL).Detail)
		}
		t.Columns = &columns
	}
	t.Place = cmd.Place
	t.Rows, err = cmd.rows(parts[3])
	return err
}

func (c *Case) setCollation(cmd command) error {
	parts, err := cmd.match(collationForm, "collation TABLE [(COLUMN, …)] NAME")
	if err != nil {
		return err
	}
	collation := Collation{Place: cmd.Place, Name: parts[3]}
	for name := range strings.FieldsFuncSeq(parts[2], func(r rune) bool { return r == ',' }) {
		collation.Columns = append(collation.Columns, unquote(name))
	}
	t := c.table(cmd.Place, unquote(parts[1]))
	t.Collations = append(slices.Clip(t.Collations), collation)
	return nil
}

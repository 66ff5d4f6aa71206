package examples_test

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func TestTheREADMERunsAsWritten(t *testing.T) {
	t.Parallel()
	page := readFile(t, "../README.md")
	reader := newReader(t, "..", page)
	address := testservices.FreeAddr(t)
	reader.env = append(reader.env, "JOINERY_LISTEN="+address, "JOINERY_URL=http://"+address)
	var blocks []block
	for _, b := range codeBlocks(strings.ReplaceAll(page, "127.0.0.1:8080", address)) {
		switch b.fence {
		case "sh ci": // it is running this test
			if !strings.Contains(readFile(t, "../.ci/run"), "tests "+strings.TrimSpace(b.text)+"\n") {
				t.Errorf(".ci/run does not run %s", b.text)
			}
		case "sql":
			checkOnMySQL(t, b.text)
		default:
			blocks = append(blocks, b)
		}
	}
	reader.follow(blocks)
}

// checkOnMySQL has the binary check a script whose users are in the sample database.
func checkOnMySQL(t *testing.T, script string) {
	script = strings.NewReplacer("jdbc:mysql://localhost/shop", "${SHOP_URL}", "'reader'", "'${SHOP_USER}'").Replace(script)
	const commands = `joinery migrate --url "$SHOP_URL" --username "$SHOP_OWNER" --password "$SHOP_OWNER_PASSWORD" >/dev/null
		joinery check readme.sql | grep by_city`
	newReader(t, t.TempDir(), commands).follow([]block{
		{fence: "sql file", name: "readme.sql", text: script},
		{fence: "sh", text: commands},
		{fence: "text", text: "view by_city is created\n"},
	})
}

func TestTheTutorialRunsAsWritten(t *testing.T) {
	t.Parallel()
	page := readFile(t, "../docs/tutorial.md")
	newReader(t, t.TempDir(), page).follow(codeBlocks(page))
}

func TestTheJoinsDifferAsTheirPageShows(t *testing.T) {
	t.Parallel()
	comparison, _, _ := strings.Cut(readFile(t, "../docs/joins.md"), "## Choosing")
	newReader(t, t.TempDir(), comparison).follow(codeBlocks(comparison))
}

func TestTheTestingPageRunsAsWritten(t *testing.T) {
	t.Parallel()
	guide, _, _ := strings.Cut(readFile(t, "../docs/testing.md"), "## The file")
	newReader(t, t.TempDir(), guide).follow(codeBlocks(guide))
}

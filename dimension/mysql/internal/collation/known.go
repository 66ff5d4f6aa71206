package collation

import (
	"embed"
	"fmt"
	"strings"

	"github.com/joinery/joinery/row"
)

// known holds what Learn gave for the common collations. TestKnownCollationsAreTheServers checks the files, and writes them under -update.
//
//go:embed known/*.json
var known embed.FS

// KnownNames lists the collations that Known has.
func KnownNames() (names []string) {
	files, _ := known.ReadDir("known") // it is embedded
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".json"))
	}
	return names
}

// Known returns a common collation, with no server.
func Known(name string) (*row.Collation, error) {
	stored, err := known.ReadFile("known/" + strings.Replace(strings.ToLower(name), "utf8_", "utf8mb3_", 1) + ".json")
	if err != nil {
		return nil, fmt.Errorf("the collation %s can be learnt only from a server; those that need none are %s", name, strings.Join(KnownNames(), ", "))
	}
	collation := new(row.Collation)
	return collation, collation.UnmarshalJSON(stored)
}

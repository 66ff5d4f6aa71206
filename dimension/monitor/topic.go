package monitor

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/kafkatable"
)

const (
	placeholder = "{table}"
	// hashLength is that of the ending which keeps a respelled name apart from all others.
	hashLength = 17
)

var notInTopics = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// template is the option 'topic'.
type template string

func (t template) isShared() bool { return !strings.Contains(string(t), placeholder) }

func (t template) fill(table string) string { return strings.ReplaceAll(string(t), placeholder, table) }

func (t template) check(options *connector.Options) {
	if !kafkatable.IsTopic(t.fill(strings.Repeat("x", hashLength))) {
		options.Fail("topic", "is '%s', but must be up to %d letters, digits, dots, hyphens and underscores, "+
			"with %s (counted as %d) where a table's name goes", t, kafkatable.MaxTopicBytes, placeholder, hashLength)
	}
}

// spell returns what stands for a table in its topic. That never depends on which other tables exist.
func (t template) spell(table string) string {
	if kafkatable.IsTopic(t.fill(table)) {
		return table
	}
	room := (kafkatable.MaxTopicBytes-len(t.fill("")))/strings.Count(string(t), placeholder) - hashLength
	legal, hash := notInTopics.ReplaceAllString(table, "_"), sha256.Sum256([]byte(table))
	return fmt.Sprintf("%s-%x", legal[:min(room, len(legal))], hash[:hashLength/2])
}

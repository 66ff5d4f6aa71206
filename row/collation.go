package row

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Collation says how a MySQL column compares texts. It carries the
// server's own weights, so it works with the server down. One that has only a
// Name is exact. It never changes, and is safe for concurrent use.
type Collation struct {
	Name string
	// Refusal, if set, says why Joinery cannot reproduce the collation.
	Refusal string

	table *weightTable
}

// CollationLevel gives the weights of one level of comparison, such as letters, accents or case.
type CollationLevel struct {
	// Weight appends the weight of r, and reports false if the character set cannot hold r.
	Weight func(dst []byte, r rune) ([]byte, bool)
	// Contractions gives the weights of sequences that weigh as a unit. None may start with two ASCII characters.
	Contractions map[string]string
}

// NewCollation makes a collation under which texts are equal if their weights are at every level.
// With padSpace, trailing weights that equal a space's do not count.
func NewCollation(name string, padSpace bool, levels []CollationLevel) (*Collation, error) {
	plain := []byte{byte(Bool(padSpace).Int()), byte(len(levels))}
	for _, level := range levels {
		plain = appendLevel(plain, level)
	}
	var packed bytes.Buffer
	writer, _ := flate.NewWriter(&packed, flate.BestCompression) // it fails only for an unknown level
	_, err := writer.Write(plain)
	if err = errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}
	table, err := internTable(base64.StdEncoding.EncodeToString(packed.Bytes()))
	return &Collation{Name: name, table: table}, err
}

// Check returns an error that names the collation if Joinery cannot reproduce it.
func (c *Collation) Check() error {
	if c == nil || c.Refusal == "" {
		return nil
	}
	return fmt.Errorf("collation %s cannot be reproduced, because %s; CAST the column AS STRING to compare it exactly, or "+
		"read it through a 'query' that gives it another collation, such as utf8mb4_bin", c.Name, c.Refusal)
}

// IsExact reports whether texts are equal only if their bytes are. That holds for a nil collation too.
func (c *Collation) IsExact() bool { return c == nil || c.table == nil }

// A key starts with one of these.
const (
	keyWeighed = 1
	keyForeign = 2 // the column cannot hold the text, which follows as it is
)

// AppendKey appends bytes that are equal for two texts exactly when the collation takes them for equal.
// A text that the column's character set cannot hold equals only itself.
func (c *Collation) AppendKey(dst []byte, text string) []byte {
	if c == nil || c.table == nil {
		return append(dst, text...)
	}
	start := len(dst)
	dst = append(dst, keyWeighed)
	for i, level := range c.table.levels {
		if i > 0 {
			dst = append(dst, 0, 0)
		}
		var held bool
		from := len(dst)
		dst, held = level.appendText(dst, text)
		if !held {
			return append(append(dst[:start], keyForeign), text...)
		}
		for len(level.padding) > 0 && bytes.HasSuffix(dst[from:], level.padding) {
			dst = dst[:len(dst)-len(level.padding)]
		}
	}
	return dst
}

// AppendOrder appends bytes that never contradict Compare: a lesser text has lesser bytes or, if only its accents or
// its case are lesser, the same. The bytes of an exact collation are the text.
func (c *Collation) AppendOrder(dst []byte, text string) []byte {
	if c == nil || c.table == nil {
		return append(dst, text...)
	}
	var room [128]byte
	level := c.table.levels[0]
	weights, held := level.appendText(room[:0], text)
	if !held {
		weights = append(weights, pastAllWeights...)
	}
	if len(level.padding) == 0 {
		return append(dst, weights...)
	}
	// A text ends in endless padding. So each weight follows a byte for how the rest compares with that, as the end does.
	const likePadding = 1
	order := 0
	for ; len(weights) > 0; weights = weights[min(len(weights), len(level.padding)):] {
		if order == 0 {
			order = comparePadded(weights, nil, level.padding)
		}
		if order == 0 {
			break
		}
		weight := weights[:min(len(weights), len(level.padding))]
		dst = append(append(dst, byte(likePadding+order)), weight...)
		if !bytes.Equal(weight, level.padding) {
			order = 0
		}
	}
	return append(dst, likePadding)
}

type storedCollation struct {
	Name    string `json:"name"`
	Refusal string `json:"refusal,omitempty"`
	Weights string `json:"weights,omitempty"`
}

// MarshalJSON writes the collation with its weights compressed.
func (c *Collation) MarshalJSON() ([]byte, error) {
	stored := storedCollation{Name: c.Name, Refusal: c.Refusal}
	if c.table != nil {
		stored.Weights = c.table.packed
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Collation) UnmarshalJSON(data []byte) (err error) {
	var stored storedCollation
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*c = Collation{Name: stored.Name, Refusal: stored.Refusal}
	if stored.Weights != "" {
		if c.table, err = internTable(stored.Weights); err != nil {
			return fmt.Errorf("collation %s: %w", c.Name, err)
		}
	}
	return nil
}

// Compare orders two texts as MySQL's < and = do under the collation.
// A character that the column's character set cannot hold comes after all others.
func (c *Collation) Compare(a, b string) int {
	if c == nil || c.table == nil || a == b {
		return strings.Compare(a, b)
	}
	var roomA, roomB [128]byte
	for _, level := range c.table.levels {
		x, heldA := level.appendText(roomA[:0], a)
		y, heldB := level.appendText(roomB[:0], b)
		if !heldA {
			x = append(append(x, pastAllWeights...), a...)
		}
		if !heldB {
			y = append(append(y, pastAllWeights...), b...)
		}
		if order := comparePadded(x, y, level.padding); order != 0 {
			return order
		}
	}
	return 0
}

const pastAllWeights = "\xFF\xFF\xFF\xFF"

// comparePadded compares as if the shorter were filled up with padding, so that 'a' comes after 'a\t'.
func comparePadded(a, b, padding []byte) int {
	if len(a) < len(b) {
		return -comparePadded(b, a, padding)
	}
	if len(padding) == 0 {
		return bytes.Compare(a, b)
	}
	if order := bytes.Compare(a[:len(b)], b); order != 0 {
		return order
	}
	for rest := a[len(b):]; len(rest) > 0; rest = rest[len(padding):] {
		if order := bytes.Compare(rest[:min(len(rest), len(padding))], padding); order != 0 {
			return order
		}
	}
	return 0
}

// SameCharacter reports whether MySQL's LIKE takes one character for another. Unlike Compare, it never takes one for two.
func (c *Collation) SameCharacter(a, b rune) bool {
	if c == nil || c.table == nil || a == b {
		return a == b
	}
	// The oldest Unicode collations give all emojis one weight, but LIKE tells them apart, except under _general_.
	const lastOfBasicPlane, sharedWeight = 0xFFFF, "\xFF\xFD"
	var roomA, roomB [32]byte
	for _, level := range c.table.levels {
		x, heldA := level.appendRune(roomA[:0], a)
		y, heldB := level.appendRune(roomB[:0], b)
		if !heldA || !heldB || !bytes.Equal(x, y) {
			return false
		}
		if max(a, b) > lastOfBasicPlane && string(x) == sharedWeight && !strings.Contains(c.Name, "_general_") {
			return false
		}
	}
	return true
}

// Prevailing returns the collation under which texts of two collations compare; nil is exact. As in MySQL, the wider
// character set prevails, and then a binary collation. Where MySQL would refuse to mix the two, b does.
func Prevailing(a, b *Collation) *Collation {
	switch {
	case a == nil:
		return b
	case b == nil, a.repertoire() > b.repertoire():
		return a
	case a.repertoire() == b.repertoire() && strings.HasSuffix(a.Name, "_bin"):
		return a
	default:
		return b
	}
}

// repertoire ranks character sets by how much of Unicode they hold.
func (c *Collation) repertoire() int {
	switch charset, _, _ := strings.Cut(c.Name, "_"); charset {
	case "ascii":
		return 0
	case "utf8", "utf8mb3", "ucs2":
		return 2
	case "utf8mb4", "utf16", "utf16le", "utf32":
		return 3
	default:
		return 1
	}
}

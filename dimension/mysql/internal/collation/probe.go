package collation

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/joinery/joinery/row"
)

// contractionRanges gives first and second characters that Unicode's default table or a language's may weigh as one.
var contractionRanges = [][4]rune{
	{' ', '~', ' ', '~'},
	{'L', 'L', 0xB7, 0xB7}, {'l', 'l', 0xB7, 0xB7}, {'L', 'L', 0x387, 0x387}, {'l', 'l', 0x387, 0x387},
	{0x0E40, 0x0E4D, 0x0E01, 0x0E33}, // Thai
	{0x0EC0, 0x0ECD, 0x0E81, 0x0EDF}, // Lao
	{0x0F71, 0x0F71, 0x0F72, 0x0F81}, // Tibetan
	{0x0FB2, 0x0FB3, 0x0F71, 0x0F81},
	{0x1000, 0x1021, 0x1039, 0x103A}, // Burmese
	{0x19B5, 0x19BA, 0x1980, 0x19AB}, // New Tai Lue
	{0xAAB5, 0xAABC, 0xAA80, 0xAAAF}, // Tai Viet
	{0x3041, 0x3050, 0x309D, 0x309E}, // kana, before marks that repeat or lengthen them
	{0x30A1, 0x30B0, 0x30FC, 0x30FE},
}

// contractionCandidates lists the pairs and then the triples that may be contractions:
// those in contractionRanges, and every way to spell a character in parts.
var contractionCandidates = sync.OnceValue(func() [2][]string {
	found := map[string]bool{}
	for _, span := range contractionRanges {
		for first := span[0]; first <= span[1]; first++ {
			for second := span[2]; second <= span[3]; second++ {
				found[string([]rune{first, second})] = true
			}
		}
	}
	for _, first := range "\u0FB2\u0FB3" {
		found[string(first)+"\u0F71\u0F80"] = true
	}
	for r := rune(0xC0); r < 0x1E000; r++ {
		parts := []rune(string(norm.NFD.PropertiesString(string(r)).Decomposition()))
		if len(parts) > 1 {
			last := len(parts) - 1
			found[string(parts)], found[norm.NFC.String(string(parts[:last]))+string(parts[last])] = true, true
		}
	}
	var byLength [2][]string
	for _, text := range slices.Sorted(maps.Keys(found)) {
		if n := utf8.RuneCountInString(text); n == 2 || n == 3 {
			byLength[n-2] = append(byLength[n-2], text)
		}
	}
	return byLength
})

func (l *learner) lacks(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return !l.holds(r) })
}

// learnContractions completes the levels with the sequences that do not weigh the sum of their parts.
func (l *learner) learnContractions(ctx context.Context) ([]row.CollationLevel, error) {
	levels := make([]row.CollationLevel, l.levels)
	for i := range levels {
		levels[i].Weight = func(dst []byte, r rune) ([]byte, bool) { return l.appendWeight(dst, i, r) }
		levels[i].Contractions = map[string]string{}
	}
	for _, candidates := range contractionCandidates() {
		candidates = slices.DeleteFunc(slices.Clone(candidates), l.lacks)
		weighed, err := l.weigh(ctx, candidates)
		if err != nil {
			return nil, err
		}
		for i, text := range candidates {
			_, lastSize := utf8.DecodeLastRuneInString(text)
			_, extends := levels[0].Contractions[text[:len(text)-lastSize]]
			if !extends && weighed[i] == l.sumOfParts(text) {
				continue
			}
			if isTailoring(text) {
				return nil, refusal(fmt.Sprintf("it does not weigh %q letter by letter", text))
			}
			for level := range levels {
				levels[level].Contractions[text] = weighed[i][level]
			}
		}
	}
	return levels, nil
}

// isTailoring reports whether a contraction is one of a language's own, which are too many to find by trying:
// it is of ASCII, of kana or of Burmese consonants.
func isTailoring(contraction string) bool {
	first, _ := utf8.DecodeRuneInString(contraction)
	return len(contraction) == 2 || first >= 0x3041 && first <= 0x30FF || first >= 0x1000 && first <= 0x1021
}

func (l *learner) sumOfParts(text string) (sum weights) {
	for level := range l.levels {
		var weight []byte
		for _, r := range text {
			weight, _ = l.appendWeight(weight, level, r)
		}
		sum[level] = string(weight)
	}
	return sum
}

// probeGroups holds texts that some collation or other takes for equal.
var probeGroups = [][]string{
	{"", " ", "  ", "\t", "\x00", "\u00a0", "\u00ad", "\u3000"},
	{"a", "A", "a ", "a  ", " a", "a\t", "a\x00", "a\x00 ", "a \x00", "a\u00a0", "á", "Ä", "å", "a\u0301", "ａ"},
	{"ae", "AE", "ä", "æ", "aa", "å"}, {"ss", "ß", "SS", "s", "ẞ"}, {"i", "I", "ı", "İ", "y", "ü"},
	{"ab", "a b", "a-b", "a\u00adb", "Ab", "aB "}, {"ch", "Ch", "cH", "c\u00adh", "č"}, {"l", "l·", "ŀ", "ł", "ll"},
	{"е", "Е", "ё", "и", "й", "и\u0306"}, {"σ", "Σ", "ς"}, {"か", "が", "カ", "ｶ", "カー", "カア"},
	{"한", "\u1112\u1161\u11ab", "中", "文"}, {"😀", "😁", "\ufffd", "?", "𝐀"}, {"เก", "กเ", "ก่า", "กา่", "กา"},
}

// verify checks the collation against the server's own equality, which need not follow its weights.
func (l *learner) verify(ctx context.Context, collation *row.Collation) error {
	var pairs [][2]string
	for _, group := range probeGroups {
		group = slices.DeleteFunc(slices.Clone(group), l.lacks)
		for i, a := range group {
			for _, b := range group[:i] {
				pairs = append(pairs, [2]string{a, b})
			}
		}
	}
	equal, err := l.equal(ctx, pairs)
	for i, same := range equal {
		a, b := pairs[i][0], pairs[i][1]
		if same != bytes.Equal(collation.AppendKey(nil, a), collation.AppendKey(nil, b)) {
			return refusal(fmt.Sprintf("the server does not compare %+q and %+q by their weights", a, b))
		}
	}
	return err
}

func (l *learner) equal(ctx context.Context, pairs [][2]string) ([]bool, error) {
	const pairsAtOnce = 500
	var equal []bool
	for some := range slices.Chunk(pairs, pairsAtOnce) {
		tests := make([]string, len(some))
		for i, pair := range some {
			tests[i] = l.asColumn(utf32Literal(pair[0])) + " = " + l.asColumn(utf32Literal(pair[1])) + " AS e"
		}
		records, err := l.conn.Query(ctx, "SELECT "+strings.Join(tests, ", "))
		if err != nil {
			return nil, err
		}
		for _, answer := range slices.Concat(records...) {
			equal = append(equal, answer == "1")
		}
	}
	return equal, nil
}

// Package collation learns a collation from a server, by asking for the weight of every character, so that Joinery
// can compare text as that server does.
package collation

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/row"
)

// Server runs a query, and returns its rows as text.
type Server interface {
	Query(ctx context.Context, query string, args ...any) ([][]string, error)
}

// Learn returns the named collation. One that cannot be reproduced has a Refusal.
func Learn(ctx context.Context, server Server, name string) (*row.Collation, error) {
	charset, _, _ := strings.Cut(name, "_")
	collation, err := (&learner{conn: server, name: name, charset: charset}).learn(ctx)
	if reason, refused := errors.AsType[refusal](err); refused {
		return &row.Collation{Name: name, Refusal: string(reason)}, nil
	}
	return collation, err
}

// refusal says why a collation cannot be reproduced.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	blockSize      = 256
	maxLevels      = 4
	askedAtOnce    = 4096 // texts in a statement
	askedRunes     = 64 << 10
	maxStoredBytes = 64 << 10
)

// weights is a text's weight at each level.
type weights [maxLevels]string

// block describes 256 characters. Most weigh alike or in rising order, so only the others are asked for one by one.
type block struct {
	held   []bool // nil if the character set holds none
	first  weights
	rising [maxLevels]bool
	each   []weights // nil where first and rising tell all
}

// learner asks a server how one of its collations weighs every character.
type learner struct {
	conn          Server
	name, charset string
	levels        int
	blocks        [(unicode.MaxRune + 1) / blockSize]block
}

func (l *learner) learn(ctx context.Context) (*row.Collation, error) {
	if l.name == "utf8mb4_0900_bin" { // compares the bytes, with no padding
		return &row.Collation{Name: l.name}, nil
	}
	if err := l.countLevels(ctx); err != nil {
		return nil, err
	}
	if err := l.learnRepertoire(ctx); err != nil {
		return nil, err
	}
	irregular, err := l.learnRegularBlocks(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.learnEach(ctx, irregular); err != nil {
		return nil, err
	}
	levels, err := l.learnContractions(ctx)
	if err != nil {
		return nil, err
	}
	padded, err := l.equal(ctx, [][2]string{{"a", "a "}})
	if err != nil {
		return nil, err
	}
	collation, err := row.NewCollation(l.name, padded[0], levels)
	if err != nil {
		return nil, err
	}
	if stored, err := collation.MarshalJSON(); err != nil || len(stored) > maxStoredBytes {
		return nil, refusal("its weights are too many to store with the table")
	}
	return collation, l.verify(ctx, collation)
}

// countLevels relies on MySQL putting a zero weight between levels. MariaDB puts nothing, so its
// multi-level collations look like contractions of every pair of letters, and are refused as such.
func (l *learner) countLevels(ctx context.Context) error {
	l.levels = 1
	if !strings.Contains(l.name, "_0900_") {
		return nil
	}
	answers, err := l.ask(ctx, l.weightOf, []string{"a"})
	if err != nil {
		return err
	}
	for weight := answers[0]; len(weight) >= 2 && l.levels < maxLevels; weight = weight[2:] {
		if weight[:2] == "\x00\x00" {
			l.levels++
		}
	}
	return nil
}

// blockText is every character of a block, and is empty for surrogates.
func blockText(index int) string {
	var text []byte
	for r := rune(index * blockSize); r < rune((index+1)*blockSize) && utf8.ValidRune(r); r++ {
		text = utf8.AppendRune(text, r)
	}
	return string(text)
}

// learnRepertoire finds the characters that come back unchanged from the character set.
func (l *learner) learnRepertoire(ctx context.Context) error {
	const basicPlane = 0x10000 / blockSize
	samples, err := l.ask(ctx, l.roundTrip, []string{"\U00020000"})
	if err != nil {
		return err
	}
	all := slices.Repeat([]bool{true}, blockSize)
	var texts []string
	for i := range l.blocks {
		switch {
		case !utf8.ValidRune(rune(i * blockSize)):
		case samples[0] == "\U00020000" && strings.HasPrefix(l.charset, "utf"):
			l.blocks[i].held = all
		case samples[0] == "\U00020000" || i < basicPlane:
			texts = append(texts, blockText(i))
		}
	}
	returned, err := l.ask(ctx, l.roundTrip, texts)
	for i, text := range returned {
		sent, back := []rune(texts[i]), []rune(text)
		if len(back) != blockSize {
			return refusal("its character set does not convert character by character")
		}
		held := make([]bool, blockSize)
		for j := range held {
			held[j] = sent[j] == back[j]
		}
		if slices.Contains(held, true) {
			l.blocks[sent[0]/blockSize].held = held
		}
	}
	return err
}

// learnRegularBlocks weighs each block as one text, and returns those that follow no simple rule.
func (l *learner) learnRegularBlocks(ctx context.Context) (irregular []int, err error) {
	var indexes []int
	var wholes, firsts []string
	for i, b := range l.blocks {
		if slices.Contains(b.held, false) {
			irregular = append(irregular, i)
		} else if b.held != nil {
			indexes = append(indexes, i)
			wholes = append(wholes, blockText(i))
			firsts = append(firsts, string(rune(i*blockSize)))
		}
	}
	whole, err := l.weigh(ctx, wholes)
	if err != nil {
		return nil, err
	}
	first, err := l.weigh(ctx, firsts)
	if err != nil {
		return nil, err
	}
	for i, index := range indexes {
		l.blocks[index].first = first[i]
		if !l.fitRule(index, whole[i]) {
			irregular = append(irregular, index)
		}
	}
	return irregular, nil
}

func (l *learner) fitRule(index int, whole weights) bool {
	b := &l.blocks[index]
	for level := range l.levels {
		if whole[level] == strings.Repeat(b.first[level], blockSize) {
			continue
		}
		b.rising[level] = true
		predicted := make([]byte, 0, len(whole[level]))
		for i := range blockSize {
			predicted, _ = l.appendWeight(predicted, level, rune(index*blockSize+i))
		}
		if string(predicted) != whole[level] {
			return false
		}
	}
	return true
}

func (l *learner) learnEach(ctx context.Context, indexes []int) error {
	for some := range slices.Chunk(indexes, askedAtOnce/blockSize) {
		var characters []string
		for _, index := range some {
			characters = append(characters, strings.Split(blockText(index), "")...)
		}
		each, err := l.weigh(ctx, characters)
		if err != nil {
			return err
		}
		for i, index := range some {
			l.blocks[index].each = each[i*blockSize : (i+1)*blockSize]
		}
	}
	return nil
}

func (l *learner) holds(r rune) bool {
	held := l.blocks[r/blockSize].held
	return held != nil && held[r%blockSize]
}

func (l *learner) appendWeight(dst []byte, level int, r rune) ([]byte, bool) {
	b := &l.blocks[r/blockSize]
	switch {
	case !l.holds(r):
		return dst, false
	case b.each != nil:
		return append(dst, b.each[r%blockSize][level]...), true
	}
	dst = append(dst, b.first[level]...)
	if b.rising[level] && b.first[level] != "" {
		dst[len(dst)-1] += byte(r % blockSize)
	}
	return dst, true
}

func (l *learner) weigh(ctx context.Context, texts []string) ([]weights, error) {
	answers, err := l.ask(ctx, l.weightOf, texts)
	split := make([]weights, len(answers))
	for i, rest := range answers {
		level := 0
		for at := 0; level < l.levels-1 && at+2 <= len(rest); at += 2 {
			if rest[at:at+2] == "\x00\x00" {
				split[i][level], rest = rest[:at], rest[at+2:]
				level++
				at = -2 // so that the search starts again
			}
		}
		split[i][level] = rest
	}
	return split, err
}

// asColumn is SQL for UTF-32 bytes as a column of this collation would hold them.
func (l *learner) asColumn(utf32 string) string {
	return fmt.Sprintf("CONVERT(CONVERT(%s USING utf32) USING %s) COLLATE %s", utf32, row.QuoteName(l.charset), row.QuoteName(l.name))
}

func (l *learner) weightOf(utf32 string) string { return "WEIGHT_STRING(" + l.asColumn(utf32) + ")" }

func (l *learner) roundTrip(utf32 string) string {
	return "CONVERT(" + l.asColumn(utf32) + " USING utf8mb4)"
}

func utf32Literal(texts ...string) string {
	var encoded []byte
	for _, text := range texts {
		for _, r := range text {
			encoded = binary.BigEndian.AppendUint32(encoded, uint32(r))
		}
	}
	return "x'" + hex.EncodeToString(encoded) + "'"
}

// ask evaluates an expression on texts of one length. They travel as a single literal, cut up by a join of
// digits, which needs no table and parses far faster than an expression for each.
func (l *learner) ask(ctx context.Context, expression func(utf32 string) string, texts []string) ([]string, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	digits := "(SELECT 0 AS d"
	for d := 1; d < 16; d++ {
		digits += " UNION ALL SELECT " + strconv.Itoa(d)
	}
	const n = "(a.d * 256 + b.d * 16 + c.d)"
	length := utf8.RuneCountInString(texts[0])
	var answers []string
	for some := range slices.Chunk(texts, min(askedAtOnce, askedRunes/length)) {
		text := fmt.Sprintf("SUBSTRING(%s, %s * %d + 1, %[3]d)", utf32Literal(some...), n, 4*length)
		records, err := l.conn.Query(ctx, fmt.Sprintf("SELECT %s, %s FROM %s) a, %[3]s) b, %[3]s) c WHERE %[1]s < %[4]d",
			n, expression(text), digits, len(some)))
		if err != nil {
			return nil, err
		}
		part := make([]string, len(some))
		for _, record := range records {
			if at, err := strconv.Atoi(record[0]); err == nil && at >= 0 && at < len(part) {
				part[at] = record[1]
			}
		}
		answers = append(answers, part...)
	}
	return answers, nil
}

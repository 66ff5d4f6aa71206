package row

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// A collation's weights: how they are looked up, and how they are stored.

type weightTable struct {
	packed string
	levels []*weightLevel
}

const (
	runeLimit      = utf8.MaxRune + 1
	pageBits       = 7
	maxContraction = 3 // characters
)

type weightLevel struct {
	ascii        [utf8.RuneSelf]asciiWeight
	runs         []weightRun
	pages        [runeLimit>>pageBits + 1]int32 // the run that holds each page's first character
	contractions map[string]string
	starters     map[rune]bool // of contractions
	padding      []byte
}

// asciiWeight is a weight of up to 4 bytes, little-endian. A negative size means that the runs must be searched.
type asciiWeight struct {
	bytes uint32
	size  int32
}

// weightRun weighs the characters from first up to the next run.
type weightRun struct {
	first  rune
	kind   runKind
	weight string // of first
}

type runKind byte

const (
	runForeign runKind = iota // not in the character set
	runLevel                  // all weigh the same
	runRising                 // each weighs one more than the last
)

func (l *weightLevel) appendText(dst []byte, text string) ([]byte, bool) {
	for i := 0; i < len(text); {
		c := text[i]
		if c < utf8.RuneSelf && (l.starters == nil || i+1 == len(text) || text[i+1] < utf8.RuneSelf) {
			if w := l.ascii[c]; w.size >= 0 {
				dst = binary.LittleEndian.AppendUint32(dst, w.bytes)[:len(dst)+int(w.size)]
				i++
				continue
			}
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if l.starters != nil && l.starters[r] {
			if weight, length := l.contraction(text[i:]); length > 0 {
				dst, i = append(dst, weight...), i+length
				continue
			}
		}
		var held bool
		dst, held = l.appendRune(dst, r)
		if !held {
			return dst, false
		}
		i += size
	}
	return dst, true
}

// contraction finds the longest contraction at the start of text.
func (l *weightLevel) contraction(text string) (weight string, length int) {
	for end, n := 0, 0; end < len(text) && n < maxContraction; n++ {
		_, size := utf8.DecodeRuneInString(text[end:])
		end += size
		if w, ok := l.contractions[text[:end]]; ok {
			weight, length = w, end
		}
	}
	return weight, length
}

func (l *weightLevel) appendRune(dst []byte, r rune) ([]byte, bool) {
	low, high := l.pages[r>>pageBits], l.pages[r>>pageBits+1]
	for low < high {
		if middle := (low + high + 1) / 2; l.runs[middle].first <= r {
			low = middle
		} else {
			high = middle - 1
		}
	}
	run := &l.runs[low]
	return run.appendWeight(dst, r), run.kind != runForeign
}

func (run *weightRun) appendWeight(dst []byte, r rune) []byte {
	start := len(dst)
	dst = append(dst, run.weight...)
	if run.kind == runRising {
		for i, carry := len(dst)-1, r-run.first; i >= start && carry > 0; i-- {
			carry += rune(dst[i])
			dst[i], carry = byte(carry), carry>>8
		}
	}
	return dst
}

func findRuns(level CollationLevel) []weightRun {
	var runs []weightRun
	var weight, expected []byte
	for r := range rune(runeLimit) {
		var held bool
		weight, held = level.Weight(weight[:0], r)
		if n := len(runs); n > 0 && held == (runs[n-1].kind != runForeign) {
			last := &runs[n-1]
			if held && r == last.first+1 && string(weight) != last.weight {
				last.kind = runRising
			}
			expected = last.appendWeight(expected[:0], r)
			if !held || bytes.Equal(weight, expected) {
				continue
			}
		}
		if held {
			runs = append(runs, weightRun{first: r, kind: runLevel, weight: string(weight)})
		} else {
			runs = append(runs, weightRun{first: r})
		}
	}
	return runs
}

// appendLevel stores runs column by column, and each weight as its bytewise difference from the one before,
// since both compress better.
func appendLevel(dst []byte, level CollationLevel) []byte {
	var gaps, shapes, differences []byte
	var previous weightRun
	for _, run := range findRuns(level) {
		gaps = binary.AppendUvarint(gaps, uint64(run.first-previous.first))
		shapes = binary.AppendUvarint(shapes, uint64(len(run.weight))<<2|uint64(run.kind))
		for i := range len(run.weight) {
			differences = append(differences, run.weight[i]-byteAt(previous.weight, i))
		}
		previous = run
	}
	var contractions []byte
	for _, text := range slices.Sorted(maps.Keys(level.Contractions)) {
		contractions = appendField(appendField(contractions, []byte(text)), []byte(level.Contractions[text]))
	}
	for _, field := range [][]byte{gaps, shapes, differences, contractions} {
		dst = appendField(dst, field)
	}
	return dst
}

func byteAt(s string, i int) byte {
	if i < len(s) {
		return s[i]
	}
	return 0
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// fieldReader reads what appendLevel wrote, and yields zeros once it has met damage.
type fieldReader struct {
	rest    []byte
	damaged *bool
}

func (f *fieldReader) number() uint64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 || n > maxTableBytes {
		f.rest, *f.damaged = nil, true
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fieldReader) take(n uint64) (taken []byte) {
	if n > uint64(len(f.rest)) {
		f.rest, *f.damaged = nil, true
		return nil
	}
	taken, f.rest = f.rest[:n], f.rest[n:]
	return taken
}

func (f *fieldReader) field() *fieldReader { return &fieldReader{f.take(f.number()), f.damaged} }

func readLevel(from *fieldReader) *weightLevel {
	gaps, shapes, differences, contractions := from.field(), from.field(), from.field(), from.field()
	level := &weightLevel{}
	var previous weightRun
	for len(gaps.rest) > 0 {
		shape := shapes.number()
		weight := differences.take(shape >> 2)
		for i := range weight {
			weight[i] += byteAt(previous.weight, i)
		}
		previous = weightRun{previous.first + rune(gaps.number()), runKind(shape & 3), string(weight)}
		level.runs = append(level.runs, previous)
	}
	if len(contractions.rest) > 0 {
		level.contractions, level.starters = map[string]string{}, map[rune]bool{}
	}
	for len(contractions.rest) > 0 {
		text := string(contractions.field().rest)
		starter, _ := utf8.DecodeRuneInString(text)
		level.contractions[text], level.starters[starter] = string(contractions.field().rest), true
	}
	return level
}

func (l *weightLevel) index(padSpace bool) {
	run := 0
	for page := range l.pages {
		for run+1 < len(l.runs) && l.runs[run+1].first <= rune(page<<pageBits) {
			run++
		}
		l.pages[page] = int32(run)
	}
	for c := range l.ascii {
		var word [4]byte
		l.ascii[c].size = -1
		if weight, held := l.appendRune(word[:0], rune(c)); held && len(weight) <= len(word) {
			l.ascii[c] = asciiWeight{binary.LittleEndian.Uint32(word[:]), int32(len(weight))}
		}
	}
	if padSpace {
		l.padding, _ = l.appendRune(nil, ' ')
	}
}

const maxTableBytes = 16 << 20

var errDamagedWeights = errors.New("its stored weights are damaged")

// weightTables holds each distinct table once. Servers have a few hundred collations at most.
var weightTables sync.Map

func internTable(packed string) (*weightTable, error) {
	if table, ok := weightTables.Load(packed); ok {
		return table.(*weightTable), nil
	}
	unpacked := flate.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	plain, err := io.ReadAll(io.LimitReader(unpacked, maxTableBytes))
	if err != nil || len(plain) < 2 {
		return nil, errDamagedWeights
	}
	table, from := &weightTable{packed: packed}, &fieldReader{plain[2:], new(bool)}
	for range plain[1] {
		level := readLevel(from)
		if *from.damaged || len(level.runs) == 0 {
			return nil, errDamagedWeights
		}
		level.index(plain[0] == 1)
		table.levels = append(table.levels, level)
	}
	interned, _ := weightTables.LoadOrStore(packed, table)
	return interned.(*weightTable), nil
}

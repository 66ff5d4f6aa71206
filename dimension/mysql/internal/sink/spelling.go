// A column that is not text takes many spellings for one value, such as '1.0' and '1.00', and does not keep which it was
// given. So all the text keys of such a column must be spelled in one way, in which each value has one text.

package sink

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/row"
)

// A spelling is the set of formats that fit some texts. A format, such as "two digits after the point", gives each value one text.
type spelling struct {
	// Type is the column's kind, and Shape what all the texts have in common, such as their punctuation.
	Type  string `json:"type"`
	Shape string `json:"shape,omitempty"`
	// Choices has a set of bits for each thing that a format decides, such as the case of letters or the width of a field.
	Choices []uint64 `json:"choices"`
}

// shared returns the formats that are in both, if there are any.
func (s spelling) shared(other spelling) (spelling, bool) {
	if s.Shape != other.Shape || len(s.Choices) != len(other.Choices) {
		return s, false
	}
	s.Choices = slices.Clone(s.Choices)
	for i, choice := range other.Choices {
		s.Choices[i] &= choice
	}
	return s, !slices.Contains(s.Choices, 0)
}

// spellings maps the name of a key column to the spelling of the keys that were written to it.
type spellings map[string]spelling

// checkSpelling refuses a key that is not spelled as the earlier ones. If it is to be written, later ones must agree with it.
func (l *layout) checkSpelling(known spellings, values []row.Value, written bool) error {
	for _, c := range l.schema.Key {
		stored := l.stored[c]
		spell := spellers[stored.kind]
		if spell == nil || !l.schema.Columns[c].Type.Kind.IsText() {
			continue
		}
		text := values[c].Text()
		if l.schema.Columns[c].Type.Kind == row.KindChar {
			text = strings.TrimRight(text, " ")
		}
		formats := spell(text)
		formats.Type = stored.kind
		if formats.Choices == nil || slices.Contains(formats.Choices, 0) {
			return errStoredAsAnother(stored, text)
		}
		if earlier := known[stored.name]; earlier.Type == formats.Type {
			var ok bool
			if formats, ok = earlier.shared(formats); !ok {
				return unwritableError(fmt.Sprintf("its key column %s is '%.100s', which is not spelled as the earlier keys are, "+
					"so in a column of type %s two keys could share a row; spell all keys in one way, or empty the table to start another",
					stored.name, text, stored.declaration))
			}
		}
		if written {
			known[stored.name] = formats
		}
	}
	return nil
}

// spellers find the formats that fit a text. They return no Choices for a text that they do not recognise.
var spellers = map[string]func(text string) spelling{
	"decimal": spellNumber, "float": spellNumber, "double": spellNumber,
	"date": spellMoment, "datetime": spellMoment, "timestamp": spellMoment, "time": spellTime,
	"uuid": spellUUID, "inet4": spellFields, "inet6": spellAddress,
}

var (
	digitRun   = regexp.MustCompile(`\d+`)
	hexDigit   = regexp.MustCompile(`[[:xdigit:]]`)
	numberForm = regexp.MustCompile(`^(\d+)(?:\.(\d+))?$`)
	timeForm   = regexp.MustCompile(`^(\d+(?::\d+){0,2})(?:\.(\d+))?$`)
	momentForm = regexp.MustCompile(`^(\d+[-/.]\d+[-/.]\d+(?:[ T]\d+(?::\d+){0,2})?|\d{8}|\d{14})(?:\.(\d+))?(Z|[-+]\d\d:\d\d)?$`)
)

// unsigned leaves the sign on a zero, which then matches no form.
func unsigned(text string) string {
	if strings.Trim(text, "-0:.") == "" {
		return text
	}
	return strings.TrimPrefix(text, "-")
}

func spellNumber(text string) spelling {
	parts := numberForm.FindStringSubmatch(unsigned(text))
	if parts == nil {
		return spelling{}
	}
	return spelling{Choices: []uint64{widths(parts[1], parts[1][0] == '0' && parts[1] != "0"), fractionWidths(parts[2])}}
}

func spellTime(text string) spelling {
	parts := timeForm.FindStringSubmatch(unsigned(text))
	if parts == nil {
		return spelling{}
	}
	s := spellFields(parts[1])
	s.Choices = append(s.Choices, fractionWidths(parts[2]))
	return s
}

func spellMoment(text string) spelling {
	parts := momentForm.FindStringSubmatch(text)
	if parts == nil {
		return spelling{}
	}
	s := spellFields(parts[1])
	s.Shape, s.Choices = s.Shape+parts[3], append(s.Choices, fractionWidths(parts[2]))
	return s
}

// spellFields takes numbers with punctuation between them.
func spellFields(text string) spelling {
	const longestField = 3 // more digits are a year or several fields, and their count decides what they mean
	s := spelling{Shape: digitRun.ReplaceAllString(text, "9")}
	for _, field := range digitRun.FindAllString(text, -1) {
		s.Choices = append(s.Choices, widths(field, len(field) > longestField || field[0] == '0' && field != "0"))
	}
	return s
}

// widths has a bit for each width that digits may have been padded to.
func widths(digits string, exact bool) uint64 {
	own := uint64(1) << min(len(digits), 63)
	if exact {
		return own
	}
	return own | (own - 1)
}

func fractionWidths(digits string) uint64 { return widths(digits, strings.HasSuffix(digits, "0")) }

// among has a bit for each of the candidates that is the text.
func among(text string, candidates ...string) (bits uint64) {
	for i, candidate := range candidates {
		if candidate == text {
			bits |= 1 << i
		}
	}
	return bits
}

func letterCases(text string) uint64 {
	return among(text, strings.ToLower(text), strings.ToUpper(text))
}

func spellUUID(text string) spelling {
	return spelling{Shape: hexDigit.ReplaceAllString(text, "x"), Choices: []uint64{letterCases(text)}}
}

func spellAddress(text string) spelling {
	address, err := netip.ParseAddr(text)
	if err != nil {
		return spelling{}
	}
	mapped := netip.AddrFrom16(address.As16())
	forms := among(strings.ToLower(text), mapped.String(), mapped.Unmap().String(), mapped.StringExpanded(), asMariaDBPrints(mapped))
	return spelling{Choices: []uint64{letterCases(text), forms}}
}

// asMariaDBPrints shortens even a single group of zeros, and ends with an IPv4 address after six such groups.
func asMariaDBPrints(address netip.Addr) string {
	text, b := address.String(), address.As16()
	switch {
	case [12]byte(b[:12]) == [12]byte{} && b[12]|b[13] != 0:
		return "::" + netip.AddrFrom4([4]byte(b[12:])).String()
	case strings.Contains(text, "::"):
		return text
	}
	before, after, found := strings.Cut(":"+text+":", ":0:")
	if !found {
		return text
	}
	return strings.TrimPrefix(before, ":") + "::" + strings.TrimSuffix(after, ":")
}

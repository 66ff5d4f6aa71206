package typed

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxIdentifier keeps the files that generators name after types within what a file system allows.
const maxIdentifier = 60

// reserved holds the names that generated Go, Java, Python and TypeScript use for themselves.
const reserved = `Annotated Any ApiClient ApiException ApiResponse Array ArrayList Arrays BaseModel BigDecimal Boolean Byte
	Bytes Character Class ClassVar Client ClientInterface ClientOption ClientWithResponses Collection Collections Collectors
	ConfigDict Configuration Consumer Date Datetime Decimal Dict Double Enum Error Exception False Field File Float Function
	HashMap HashSet HttpClient HttpRequest HttpRequestDoer HttpResponse InputStream Int Integer Json JsonCreator JsonInclude
	JsonProperty JsonValue List LocalDate Locale Long Map Model NewClient None Number Object ObjectMapper Objects
	OffsetDateTime Optional Override Pair PipelineApi Record RequestEditorFn Self Set Short Str String StringBuilder
	StringJoiner System Thread True Tuple TypeReference Union Uri Void WithBaseUrl WithHttpClient`

// namespace hands out identifiers that differ even where letter case is ignored, as it is by some file systems.
type namespace map[string]bool

func (n namespace) has(name string) bool { return n[strings.ToLower(name)] }
func (n namespace) add(name string)      { n[strings.ToLower(name)] = true }

// claim returns the first of the choices that is free, or else the last with a number.
func (n namespace) claim(choices ...string) string {
	name := choices[len(choices)-1]
	if i := slices.IndexFunc(choices, func(choice string) bool { return !n.has(choice) }); i >= 0 {
		name = choices[i]
	}
	for stem, number := name, 2; n.has(name); number++ {
		name = stem + strconv.Itoa(number)
	}
	n.add(name)
	return name
}

// claimOperation also takes the names that generators derive from an operation's.
func (n namespace) claimOperation(wanted string) string {
	for name, number := wanted, 2; ; name, number = wanted+strconv.Itoa(number), number+1 {
		family := []string{"New" + name + "Request", "Parse" + name + "Response"}
		for _, suffix := range []string{"", "Params", "Response", "JSONBody", "JSONRequestBody", "WithBody", "WithResponse", "WithHttpInfo"} {
			family = append(family, name+suffix)
		}
		if !slices.ContainsFunc(family, n.has) {
			for _, derived := range family {
				n.add(derived)
			}
			return name
		}
	}
}

// identifier spells any name in ASCII PascalCase. Accents are dropped, and other letters become their code points.
func identifier(name string) string {
	var out []byte
	startsWord, hasLower := true, strings.ContainsFunc(name, unicode.IsLower)
	for _, r := range norm.NFD.String(name) {
		switch {
		case unicode.IsMark(r):
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			startsWord = true
		case r > unicode.MaxASCII:
			out, startsWord = fmt.Appendf(out, "U%04x", r), true
		case startsWord:
			out, startsWord = append(out, byte(unicode.ToUpper(r))), false
		case hasLower:
			out = append(out, byte(r))
		default:
			out = append(out, byte(unicode.ToLower(r)))
		}
	}
	if len(out) == 0 || out[0] <= '9' {
		out = append([]byte{'X'}, out...)
	}
	return string(out[:min(len(out), maxIdentifier)])
}

// singular undoes a regular English plural, and leaves any other word alone.
func singular(word string) string {
	endsWith := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool {
			return len(word) > len(suffix) && strings.HasSuffix(strings.ToLower(word), suffix)
		})
	}
	switch {
	case len(word) < 4 || !endsWith("s") || endsWith("ss", "us", "is", "ics", "ews", "eries") && !endsWith("iveries", "ueries", "iews"):
		return word
	case endsWith("ies") && !endsWith("ovies", "ookies"):
		return word[:len(word)-3] + "y"
	case endsWith("sses", "xes", "ches", "shes", "tatuses") && !endsWith("aches"):
		return word[:len(word)-2]
	}
	return word[:len(word)-1]
}

package expr

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/google/uuid"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/joinery/joinery/row"
)

var encodingFamily = family{
	title: "Hashes and encodings",
	notes: "Text is hashed as UTF-8, and a digest is written in lower-case hexadecimal. " +
		"The character sets are UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE, UTF-16LE, and others by their IANA names, such as windows-1252, GBK and Shift_JIS.",
	functions: []*function{
		def("MD5(s TEXTUAL)", "The MD5 digest.", digest(md5Bits)),
		def("SHA1(s TEXTUAL)", "The SHA-1 digest.", digest(sha1Bits)),
		def("SHA224(s TEXTUAL)", "The SHA-224 digest.", digest(224)),
		def("SHA256(s TEXTUAL)", "The SHA-256 digest.", digest(256)),
		def("SHA384(s TEXTUAL)", "The SHA-384 digest.", digest(384)),
		def("SHA512(s TEXTUAL)", "The SHA-512 digest.", digest(512)),
		def("SHA2(s TEXTUAL, bits INT)", "The digest of 224, 256, 384 or 512 bits.", returns(row.StringType, fallible, sha2)),
		def("HASH_CODE(a)", "Java's hash code of a number, boolean, time or text; for text, without its sign.", hashCode),
		def("UUID()", "A random version 4 UUID.", newUUID),
		def("TO_BASE64(s TEXTUAL)", "In base64.", returns(row.StringType, fallible, toBase64)),
		def("FROM_BASE64(s TEXTUAL)", "The text that base64 stands for.", returns(row.StringType, fallible, fromBase64)),
		def("HEX(a)", "An integer, or the bytes of text, in upper-case hexadecimal.", toHex),
		def("UNHEX(s STRING)", "The bytes that hexadecimal stands for, or NULL.", returns(row.BytesType, safe, fromHex)),
		def("BIN(n INT)", "An integer in binary.", returns(row.StringType, safe, toBinary)),
		def("ENCODE(s STRING, charset STRING)", "Text as bytes; `?` stands for a character that the set lacks.", recode(row.BytesType, encodeText)),
		def("DECODE(b BYTES, charset STRING)", "Bytes as text.", recode(row.StringType, decodeText)),
		def("URL_ENCODE(s STRING)", "Escapes text as an HTML form does.", returns(row.StringType, fallible, urlEncode)),
		def("URL_DECODE(s STRING)", "Undoes that, or gives NULL.", returns(row.StringType, safe, urlDecode)),
		def("PARSE_URL(url STRING, part STRING, [key STRING])",
			"The PROTOCOL, AUTHORITY, USERINFO, HOST, FILE, PATH, QUERY or REF of a URL, or one key of its QUERY.",
			returns(row.StringType, safe, parseURL)),
	},
}

const (
	md5Bits  = 8 * md5.Size
	sha1Bits = 8 * sha1.Size
)

func (c *Context) digest(data []byte, bits int64) row.Value {
	var sum [sha512.Size]byte
	switch bits {
	case md5Bits:
		*(*[md5.Size]byte)(sum[:]) = md5.Sum(data)
	case sha1Bits:
		*(*[sha1.Size]byte)(sum[:]) = sha1.Sum(data)
	case 224:
		*(*[sha256.Size224]byte)(sum[:]) = sha256.Sum224(data)
	case 256:
		*(*[sha256.Size]byte)(sum[:]) = sha256.Sum256(data)
	case 384:
		*(*[sha512.Size384]byte)(sum[:]) = sha512.Sum384(data)
	default:
		sum = sha512.Sum512(data)
	}
	return c.Arena.Keep(hex.AppendEncode(c.Arena.Buffer(), sum[:bits/8]))
}

func digest(bits int64) rule {
	return returns(row.StringType, safe, func(c *Context, args []row.Value) row.Value { return c.digest(args[0].Bytes(), bits) })
}

func sha2(c *Context, args []row.Value) row.Value {
	switch bits := args[1].Int(); bits {
	case 224, 256, 384, 512:
		return c.digest(args[0].Bytes(), bits)
	default:
		return c.fail("SHA2 takes 224, 256, 384 or 512 bits, not %d", bits)
	}
}

func newUUID(k *call) (*Expr, error) {
	t := row.Type{Kind: row.KindChar, Precision: len(uuid.Nil.String())}
	return k.volatile(t, safe, func(*Context, []row.Value) row.Value { return row.String(uuid.NewString()) }), nil
}

func toBase64(c *Context, args []row.Value) row.Value {
	return c.keep(base64.StdEncoding.AppendEncode(c.Arena.Buffer(), args[0].Bytes()))
}

func validText(s string) row.Value { return row.String(strings.ToValidUTF8(s, string(utf8.RuneError))) }

func fromBase64(c *Context, args []row.Value) row.Value {
	unpadded := row.String(strings.TrimRight(args[0].Text(), "="))
	out, err := base64.RawStdEncoding.AppendDecode(c.Arena.Buffer(), unpadded.Bytes())
	if err != nil {
		return c.fail("FROM_BASE64 got %s, which is not base64", showText(args[0].Text()))
	}
	return validText(c.Arena.Keep(out).Text())
}

func toHex(k *call) (*Expr, error) {
	integer := k.kind(0).IsInteger()
	if !integer && !isString(k.kind(0)) && k.kind(0) != row.KindNull {
		return nil, k.mismatch()
	}
	return k.unary(row.StringType, fallible, func(c *Context, v row.Value) row.Value {
		out := hex.AppendEncode(c.Arena.Buffer(), v.Bytes())
		if integer {
			out = strconv.AppendUint(out, uint64(v.Int()), 16)
		}
		for i, digit := range out {
			if digit >= 'a' {
				out[i] ^= caseBit
			}
		}
		return c.keep(out)
	}), nil
}

func fromHex(c *Context, args []row.Value) row.Value {
	text, out := args[0].Bytes(), c.Arena.Buffer()
	if len(text)%2 == 1 { // Flink checks an odd first digit, then writes a zero for it
		if _, err := strconv.ParseUint(string(text[:1]), 16, 8); err != nil {
			return row.Null
		}
		text, out = text[1:], append(out, 0)
	}
	out, err := hex.AppendDecode(out, text)
	if err != nil {
		return row.Null
	}
	return c.Arena.Keep(out)
}

func toBinary(c *Context, args []row.Value) row.Value {
	return c.Arena.Keep(strconv.AppendUint(c.Arena.Buffer(), uint64(args[0].Int()), 2))
}

// charset is a Unicode encoding, some other, or else one byte for each character below limit.
type charset struct {
	unicode, other encoding.Encoding
	limit          rune
}

var charsets = map[string]*charset{
	"UTF-8":      {unicode: unicode.UTF8},
	"UTF8":       {unicode: unicode.UTF8},
	"UTF-16":     {unicode: unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
	"UTF-16BE":   {unicode: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	"UTF-16LE":   {unicode: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	"US-ASCII":   {limit: 0x80},
	"ISO-8859-1": {limit: 0x100},
}

func recode(t row.Type, change func(set *charset, out []byte, v row.Value) []byte) rule {
	return func(k *call) (*Expr, error) {
		named, err := prepare(k, 1, func(name string) (*charset, error) {
			if set := charsets[strings.ToUpper(name)]; set != nil {
				return set, nil
			}
			if other, _ := ianaindex.IANA.Encoding(name); other != nil {
				return &charset{other: other}, nil
			}
			return nil, badSQL("the character set %s is not supported; use UTF-8, US-ASCII, ISO-8859-1 or UTF-16", showText(name))
		})
		if err != nil {
			return nil, err
		}
		return k.binary(t, fallible, func(c *Context, v, name row.Value) row.Value {
			if set := named(c, name); set != nil {
				return c.keep(change(set, c.Arena.Buffer(), v))
			}
			return row.Null
		}), nil
	}
}

func encodeText(set *charset, out []byte, v row.Value) []byte {
	if set.unicode != nil {
		out, _ = set.unicode.NewEncoder().Bytes(v.Bytes()) // Unicode encoders replace what is invalid
		return out
	}
	if set.other != nil {
		encoder := set.other.NewEncoder()
		out, _ = encoder.Bytes([]byte(strings.Map(func(r rune) rune {
			if _, err := encoder.String(string(r)); err != nil {
				return '?'
			}
			return r
		}, v.Text())))
		return out
	}
	for _, r := range v.Text() {
		if r >= set.limit {
			r = '?'
		}
		out = append(out, byte(r))
	}
	return out
}

func decodeText(set *charset, out []byte, v row.Value) []byte {
	if known := cmp.Or(set.unicode, set.other); known != nil {
		out, _ = known.NewDecoder().Bytes(v.Bytes()) // as do the decoders
		return out
	}
	for _, b := range v.Bytes() {
		r := rune(b)
		if r >= set.limit {
			r = utf8.RuneError
		}
		out = utf8.AppendRune(out, r)
	}
	return out
}

// javaEscaping covers the two characters on which Java's form encoding differs from Go's.
var javaEscaping = strings.NewReplacer("%2A", "*", "~", "%7E")

func urlEncode(c *Context, args []row.Value) row.Value {
	return c.keep(append(c.Arena.Buffer(), javaEscaping.Replace(url.QueryEscape(args[0].Text()))...))
}

func urlDecode(_ *Context, args []row.Value) row.Value {
	s, err := url.QueryUnescape(args[0].Text())
	if err != nil {
		return row.Null
	}
	return validText(s)
}

// urlSyntax follows java.net.URL, which unlike net/url takes any characters and decodes none.
var urlSyntax = regexp.MustCompile(`(?s)^(?P<PROTOCOL>(?i:https?|ftp|file|mailto)):` +
	`(?://(?P<AUTHORITY>(?:(?P<USERINFO>[^/?#@]*)@)?(?P<HOST>\[[^\]]*\]|[^/?#:]*)(?::\d*)?))?` +
	`(?P<FILE>(?P<PATH>[^?#]*)(?:\?(?P<QUERY>[^#]*))?)(?:#(?P<REF>.*))?$`)

func parseURL(_ *Context, args []row.Value) row.Value {
	address, name := strings.TrimSpace(args[0].Text()), args[1].Text()
	match := urlSyntax.FindStringSubmatchIndex(address)
	part := group(address, match, int64(urlSyntax.SubexpIndex(name)))
	switch {
	case part.IsNull():
	case len(args) == 3 && name == "QUERY":
		for pair := range strings.SplitSeq(part.Text(), "&") {
			if key, value, found := strings.Cut(pair, "="); found && key == args[2].Text() {
				return row.String(value)
			}
		}
	case len(args) == 2 && name == "PROTOCOL":
		return row.String(strings.ToLower(part.Text()))
	case len(args) == 2:
		return part
	}
	return row.Null
}

func hashCode(k *call) (*Expr, error) {
	var hash func(row.Value) int32
	switch t := k.typeOf(0); {
	case t.Kind.IsText() || t.Kind == row.KindNull:
		hash = hashText
	case t.Kind == row.KindBoolean:
		hash = func(v row.Value) int32 { return 1237 - 6*int32(v.Int()) }
	case t.Kind == row.KindBigInt:
		hash = func(v row.Value) int32 { return hashLong(v.Int()) }
	case t.Kind.IsInteger() || t.Kind == row.KindDate:
		hash = func(v row.Value) int32 { return int32(v.Int()) }
	case t.Kind == row.KindTime:
		hash = func(v row.Value) int32 { return int32(v.Int() / 1e6) }
	case t.Kind == row.KindFloat:
		hash = func(v row.Value) int32 { return int32(math.Float32bits(float32(v.Float()))) }
	case t.Kind == row.KindDouble:
		hash = func(v row.Value) int32 { return hashLong(int64(math.Float64bits(v.Float()))) }
	case t.Kind == row.KindDecimal:
		hash = func(v row.Value) int32 { return 31*hashBig(v.BigInt(new(big.Int))) + int32(t.Scale) }
	case t.Kind.IsTimestamp():
		hash = func(v row.Value) int32 { return 31*hashLong(v.Time().UnixMilli()) + int32(v.Time().Nanosecond()%1e6) }
	default:
		return nil, k.mismatch()
	}
	return k.unary(row.IntType, safe, func(_ *Context, v row.Value) row.Value { return row.Int(int64(hash(v))) }), nil
}

func hashText(v row.Value) (hash int32) {
	var units [2]uint16
	for _, r := range v.Text() {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	return max(hash, -hash)
}

func hashLong(n int64) int32 { return int32(n ^ n>>32) }

func hashBig(n *big.Int) (hash int32) {
	magnitude := n.FillBytes(make([]byte, (n.BitLen()+31)/32*4))
	for ; len(magnitude) > 0; magnitude = magnitude[4:] {
		hash = 31*hash + int32(binary.BigEndian.Uint32(magnitude))
	}
	return hash * int32(n.Sign())
}

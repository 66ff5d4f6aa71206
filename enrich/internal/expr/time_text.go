package expr

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zones must work where the system has none

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

var timeTextFamily = family{
	title: "Times as text and numbers",
	notes: "A format is Java's, in English, with the letters `" + formatLetters + "`; the default is `" + defaultFormat + "`. " +
		"Text that does not fit it gives NULL.",
	functions: []*function{
		def("DATE_FORMAT(t, format STRING)", "Writes a timestamp, a date, or text in the default format.", dateFormat),
		def("TO_DATE(s STRING, [format STRING])", "Reads a DATE.", toDate),
		def("TO_TIMESTAMP(s STRING, [format STRING])", "Reads a TIMESTAMP(3), ignoring any offset.", toTimestamp),
		def("TO_TIMESTAMP_LTZ(a, [b], [zone STRING])", "A TIMESTAMP_LTZ(3) from seconds (precision 0) or milliseconds (3, the default) since 1970, "+
			"or from text in a zone.", toTimestampLTZ).written("TO_TIMESTAMP_LTZ(n NUMBER, [precision INT]) or (s STRING, [format], [zone])"),
		def("UNIX_TIMESTAMP([s STRING], [format STRING])", "Seconds since 1970, now or of s. As in Flink, unreadable text gives the least BIGINT.",
			unixTimestamp),
		def("FROM_UNIXTIME(seconds NUMBER, [format STRING])", "Writes the time that many seconds after 1970.", fromUnixTime),
		def("CONVERT_TZ(s STRING, from STRING, to STRING)", "Moves a time between zones such as `Europe/Oslo` or `GMT+02:00`. "+
			"As in Flink, an unknown zone is UTC.", convertZone),
	},
}

const defaultFormat = "yyyy-MM-dd HH:mm:ss"

var standardFormat, _ = compileTimeFormat(defaultFormat)

// formatted makes a call whose second argument is a format, or is left out for the default.
func (k *call) formatted(t row.Type, run func(c *Context, format *timeFormat, args []row.Value) row.Value) (*Expr, error) {
	if len(k.args) == 1 {
		k.args = append(k.args, Constant(row.String(defaultFormat), row.StringType))
	}
	compiled, err := prepare(k, 1, compileTimeFormat)
	if err != nil {
		return nil, err
	}
	return k.strict(t, fallible, func(c *Context, args []row.Value) row.Value {
		if format := compiled(c, args[1]); format != nil {
			return run(c, format, args)
		}
		return row.Null
	}), nil
}

func dateFormat(k *call) (*Expr, error) {
	kind := k.kind(0)
	if !hasDate(kind) && !kind.IsText() && kind != row.KindNull {
		return nil, k.mismatch()
	}
	return k.formatted(row.StringType, func(c *Context, format *timeFormat, args []row.Value) row.Value {
		if !kind.IsText() {
			return c.Arena.Keep(format.append(c.Arena.Buffer(), toInstant(kind, args[0]), modern))
		}
		if wall, _, ok := standardFormat.parse(args[0].Text(), legacy); ok {
			return c.Arena.Keep(format.append(c.Arena.Buffer(), wall, legacy))
		}
		return row.Null
	})
}

func toDate(k *call) (*Expr, error) {
	if len(k.args) == 1 {
		return TryCast(k.args[0], row.DateType)
	}
	return k.formatted(row.DateType, func(_ *Context, format *timeFormat, args []row.Value) row.Value {
		if wall, offset, ok := format.parse(args[0].Text(), legacy); ok {
			return fromInstant(&row.DateType, wall.Add(-offset))
		}
		return row.Null
	})
}

// readWallClock falls back on the SQL form when the format does not fit, as Flink does.
func readWallClock(format *timeFormat, s string) (time.Time, bool) {
	if wall, _, ok := format.parse(s, modern); ok {
		return wall, true
	}
	if strings.Trim(s, "0123456789-:. ") != "" || strings.Count(s, "-") != 2 || strings.Count(s, ":") == 1 {
		return time.Time{}, false
	}
	v, err := codec.ParseTimestamp(s, 9)
	if err != nil {
		return time.Time{}, false
	}
	return v.Time(), true
}

func toTimestamp(k *call) (*Expr, error) {
	return k.formatted(timestampType(3), func(_ *Context, format *timeFormat, args []row.Value) row.Value {
		if wall, ok := readWallClock(format, args[0].Text()); ok {
			return fromInstant(&instantType, wall)
		}
		return row.Null
	})
}

func toTimestampLTZ(k *call) (*Expr, error) {
	if k.kind(0) == row.KindNull && (len(k.args) == 3 || len(k.args) == 2 && k.kind(1).IsText()) {
		k.args[0] = widen(k.args[0], row.StringType)
	}
	if !k.kind(0).IsText() {
		return fromEpoch(k)
	}
	if len(k.args) > 1 && !k.kind(1).IsText() && k.kind(1) != row.KindNull {
		return nil, k.mismatch()
	}
	for _, absent := range []string{defaultFormat, "UTC"}[len(k.args)-1:] {
		k.args = append(k.args, Constant(row.String(absent), row.StringType))
	}
	zoneNamed, err := prepare(k, 2, findZone)
	if err != nil {
		return nil, err
	}
	return k.formatted(instantType, func(c *Context, format *timeFormat, args []row.Value) row.Value {
		wall, ok := readWallClock(format, args[0].Text())
		if zone := zoneNamed(c, args[2]); ok && zone != nil {
			return fromInstant(&instantType, inZone(wall, zone, modern))
		}
		return row.Null
	})
}

func fromEpoch(k *call) (*Expr, error) {
	if len(k.args) == 1 {
		k.args = append(k.args, Constant(row.Int(3), row.IntType))
	}
	if len(k.args) > 2 || !k.kind(0).IsNumeric() && k.kind(0) != row.KindNull || !k.kind(1).IsInteger() && k.kind(1) != row.KindNull {
		return nil, k.mismatch()
	}
	if k.kind(0) == row.KindDecimal { // Flink keeps the fraction of a float only
		k.args[0], _ = Apply("TRUNCATE", k.args[0])
	}
	k.args[0] = widen(k.args[0], row.DoubleType) // exact for every millisecond of the calendar
	return k.binary(instantType, fallible, func(c *Context, n, precision row.Value) row.Value {
		if precision.Int() != 0 && precision.Int() != 3 {
			return c.fail("TO_TIMESTAMP_LTZ takes the precision 0 for seconds or 3 for milliseconds, not %d", precision.Int())
		}
		if exact, scale, ok := decimal.Shortest(n.Float()); ok {
			millis := decimal.Truncate(exact, scale, 3-int(precision.Int()))
			if v, err := codec.FromMillis(millis.Int(), 3); err == nil && millis.IsNumber() {
				return v
			}
		}
		return row.Null
	}), nil
}

func unixTimestamp(k *call) (*Expr, error) {
	if len(k.args) == 0 {
		current, _ := Apply("NOW")
		return Apply("EXTRACT", symbol("EPOCH"), current)
	}
	k.qualifyByZone()
	return k.formatted(row.BigIntType, func(_ *Context, format *timeFormat, args []row.Value) row.Value {
		wall, offset, ok := format.parse(args[0].Text(), legacy)
		switch {
		case !ok:
			return row.Int(math.MinInt64)
		case k.zone != time.UTC && !slices.ContainsFunc(*format, timeField.isZone):
			wall = inZone(wall, k.zone, legacy)
		}
		return row.Int(wall.Add(-offset).UnixMilli() / 1000)
	})
}

func fromUnixTime(k *call) (*Expr, error) {
	k.args[0] = widen(k.args[0], row.BigIntType)
	k.qualifyByZone()
	return k.formatted(row.StringType, func(c *Context, format *timeFormat, args []row.Value) row.Value {
		seconds := args[0].Int()
		if !fitsBits(seconds, 54) {
			return c.fail("numeric overflow: FROM_UNIXTIME cannot take %d seconds", seconds)
		}
		return c.Arena.Keep(format.append(c.Arena.Buffer(), time.Unix(seconds, 0).In(k.zone), legacy))
	})
}

func convertZone(k *call) (*Expr, error) {
	var zones [2]prepared[time.Location]
	for i := range zones {
		var err error
		if zones[i], err = prepare(k, i+1, findLegacyZone); err != nil {
			return nil, err
		}
	}
	return k.strict(row.StringType, k.varies(1) || k.varies(2), func(c *Context, args []row.Value) row.Value {
		from, to := zones[0](c, args[1]), zones[1](c, args[2])
		wall, _, ok := standardFormat.parse(args[0].Text(), legacy)
		if !ok || from == nil || to == nil {
			return row.Null
		}
		return c.Arena.Keep(standardFormat.append(c.Arena.Buffer(), inZone(wall, from, legacy).In(to), legacy))
	}), nil
}

// inZone returns the instant at which a zone's clocks show wall. A time that they skip is read
// by the earlier offset. For one that they show twice, java.time takes the first and the legacy classes the second.
func inZone(wall time.Time, zone *time.Location, style dialect) time.Time {
	first, last, _ := codec.InZone(wall, zone)
	if style == legacy {
		return last
	}
	return first
}

var offsetZone = regexp.MustCompile(`^(?:GMT|UTC|UT)?([-+])([01]?\d)(?::?([0-5]\d))?$`)

func findZone(name string) (*time.Location, error) {
	if match := offsetZone.FindStringSubmatch(name); match != nil {
		hours, _ := strconv.Atoi(match[1] + match[2])
		minutes, _ := strconv.Atoi(match[1] + "0" + match[3])
		return time.FixedZone(name, hours*3600+minutes*60), nil
	}
	if name == "Z" {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || slices.Contains([]string{"", "Local", "localtime"}, name) {
		return nil, badSQL("%s is not a time zone; name one like 'Europe/Oslo' or '+02:00'", showText(name))
	}
	return zone, nil
}

// shortZones are the abbreviations that Java reads as regions.
var shortZones = map[string]string{
	"ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires", "ART": "Africa/Cairo",
	"AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka", "CAT": "Africa/Harare", "CNT": "America/St_Johns",
	"CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", //nolint:misspell // a zone
	"IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata", "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan",
	"NST": "Pacific/Auckland", "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
	"PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
}

// findLegacyZone follows java.util.TimeZone, to which an offset is a zone only after GMT.
func findLegacyZone(name string) (*time.Location, error) {
	if region, short := shortZones[name]; short {
		name = region
	}
	if zone, err := findZone(name); err == nil && (strings.HasPrefix(name, "GMT") || !offsetZone.MatchString(name)) {
		return zone, nil
	}
	return time.UTC, nil
}

package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
)

const (
	defaultConnectTimeout = 3 * time.Second
	defaultSocketTimeout  = 30 * time.Second
)

// endpoint is all that decides a connection. Tables with equal endpoints share a pool.
type endpoint struct {
	address, database string
	user, password    string
	sslMode           sslMode
	// caFile is as written; caPath is where that led when the table was defined.
	caFile, caPath string
	connectTimeout time.Duration
	socketTimeout  time.Duration
}

type sslMode string

const (
	sslDisabled       sslMode = "DISABLED"
	sslPreferred      sslMode = "PREFERRED"
	sslRequired       sslMode = "REQUIRED"
	sslVerifyCA       sslMode = "VERIFY_CA"
	sslVerifyIdentity sslMode = "VERIFY_IDENTITY"
)

// sslModes has the spellings of both MySQL's and MariaDB's JDBC drivers.
var sslModes = map[string]sslMode{
	"disabled": sslDisabled, "disable": sslDisabled, "preferred": sslPreferred, "required": sslRequired,
	"trust": sslRequired, "verify_ca": sslVerifyCA, "verify-ca": sslVerifyCA,
	"verify_identity": sslVerifyIdentity, "verify-full": sslVerifyIdentity,
}

var (
	usedParameters = []string{
		"user", "password", "sslMode", "useSSL", "requireSSL", "verifyServerCertificate", "trustServerCertificate",
		"serverSslCert", "sslCa", "connectTimeout", "socketTimeout",
	}
	// These tune a Java driver, or set what Joinery fixes: UTF-8, UTC, and the mapping of types.
	ignoredParameters = []string{
		"allowPublicKeyRetrieval", "autoReconnect", "autoReconnectForPools", "failOverReadOnly", "maxReconnects",
		"useUnicode", "characterEncoding", "characterSetResults", "connectionCollation", "serverTimezone",
		"connectionTimeZone", "useTimezone", "useLegacyDatetimeCode", "useJDBCCompliantTimezoneShift",
		"zeroDateTimeBehavior", "tinyInt1isBit", "yearIsDateType", "rewriteBatchedStatements", "useCursorFetch",
		"defaultFetchSize", "useServerPrepStmts", "cachePrepStmts", "prepStmtCacheSize", "prepStmtCacheSqlLimit",
		"useCompression", "tcpKeepAlive", "allowMultiQueries", "useAffectedRows", "nullCatalogMeansCurrent",
		"useInformationSchema", "permitMysqlScheme",
	}
)

func readEndpoint(options *connector.Options) endpoint {
	at, ignored, err := parseURL(options.Required("url"))
	if err == nil && at.caFile != "" {
		if at.caPath = strings.TrimPrefix(at.caFile, "file://"); options.ResolvePath != nil {
			at.caPath, err = options.ResolvePath(at.caPath)
		}
		if err != nil {
			err = fmt.Errorf("names a CA file that cannot be used: %w", err)
		}
	}
	if err != nil {
		options.Fail("url", "%v", err)
	}
	for _, name := range ignored {
		options.Warn("parameter %s of option 'url' has no effect in Joinery", name)
	}
	at.user, at.password = options.String("username", at.user), options.String("password", at.password)
	if at.user == "" {
		options.Fail("username", "is required")
	}
	return at
}

var errURLForm = errors.New("must have the form jdbc:mysql://HOST:PORT/DATABASE or jdbc:mariadb://HOST:PORT/DATABASE, " +
	"with one host and any special character percent-encoded")

// parseURL reads a JDBC URL. Its errors never quote the URL, which may hold a password.
func parseURL(text string) (at endpoint, ignored []string, err error) {
	text = strings.TrimSpace(text)
	lower := strings.ToLower(text)
	if !strings.HasPrefix(lower, "jdbc:mysql://") && !strings.HasPrefix(lower, "jdbc:mariadb://") {
		return at, nil, errURLForm
	}
	u, err := url.Parse(text[len("jdbc:"):])
	if err != nil || strings.ContainsAny(u.Host, ",()") || strings.Contains(text, "#") || strings.Contains(u.Path, "@") {
		return at, nil, errURLForm
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "3306"), 10, 16)
	if err != nil || port == 0 {
		return at, nil, errors.New("must have a port from 1 to 65535")
	}
	at.address = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), strconv.FormatUint(port, 10))
	at.database, at.user = strings.Trim(u.Path, "/"), u.User.Username()
	at.password, _ = u.User.Password()
	given, ignored, err := parseParameters(u.RawQuery)
	if err != nil {
		return at, nil, err
	}
	at.user, at.password = cmp.Or(given.values["user"], at.user), cmp.Or(given.values["password"], at.password)
	at.caFile = cmp.Or(given.values["sslCa"], given.values["serverSslCert"])
	at.sslMode = given.sslMode(at.caFile != "")
	at.connectTimeout = given.millis("connectTimeout", defaultConnectTimeout)
	at.socketTimeout = given.millis("socketTimeout", defaultSocketTimeout)
	return at, ignored, given.err
}

// parameters holds a URL's parameters under their proper spelling, and the last fault in them.
type parameters struct {
	values map[string]string
	err    error
}

func parseParameters(query string) (given *parameters, ignored []string, err error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, nil, errURLForm
	}
	given = &parameters{values: map[string]string{}}
	known := slices.Concat(usedParameters, ignoredParameters)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) }); {
		case i >= len(usedParameters):
			ignored = append(ignored, known[i])
		case i >= 0:
			given.values[known[i]] = values[name][len(values[name])-1]
		case values.Has("password"):
			// The name may be the tail of a password that holds an ampersand.
			return nil, nil, errors.New("has an unknown parameter; move the password to option 'password' to see which")
		default:
			return nil, nil, fmt.Errorf("has the unsupported parameter %s%s", name, problem.Suggest(name, known))
		}
	}
	return given, ignored, nil
}

func (p *parameters) sslMode(hasCA bool) sslMode {
	if text, set := p.values["sslMode"]; set {
		mode, ok := sslModes[strings.ToLower(text)]
		if !ok {
			p.err = errors.New("must have an sslMode of DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
		} else if hasCA && mode != sslVerifyCA && mode != sslVerifyIdentity {
			p.err = fmt.Errorf("names a CA file, which sslMode %s would not check; use VERIFY_CA or VERIFY_IDENTITY", mode)
		}
		return mode
	}
	switch {
	case !p.flag("useSSL", true):
		return sslDisabled
	case hasCA || p.flag("verifyServerCertificate", false) || !p.flag("trustServerCertificate", true):
		return sslVerifyCA
	case p.flag("useSSL", false) || p.flag("requireSSL", false):
		return sslRequired
	default:
		return sslPreferred
	}
}

func (p *parameters) flag(name string, fallback bool) bool {
	text, set := p.values[name]
	if !set {
		return fallback
	}
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		p.err = fmt.Errorf("must have %s as true or false", name)
	}
	return value
}

// millis reads a timeout. JDBC's 0 for "none" gives the default, since a scan must not hang for ever.
func (p *parameters) millis(name string, fallback time.Duration) time.Duration {
	n, err := strconv.ParseUint(cmp.Or(p.values[name], "0"), 10, 31)
	if err != nil {
		p.err = fmt.Errorf("must have %s as a whole number of milliseconds", name)
	}
	return cmp.Or(time.Duration(n)*time.Millisecond, fallback)
}

package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/joinery/joinery/connector"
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
	// oldestTLS and newestTLS are 0 unless the URL limits the versions.
	oldestTLS, newestTLS uint16
	// variables has a line of NAME=VALUE for each session variable that the URL sets.
	variables      string
	createDatabase bool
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
	"verify_identity": sslVerifyIdentity, "verify-full": sslVerifyIdentity, "verify_full": sslVerifyIdentity,
	"true": sslVerifyIdentity, "false": sslDisabled,
}

func readEndpoint(options *connector.Options) endpoint {
	at, ignored, err := parseURL(options.Required("url"))
	if err == nil && at.caFile != "" {
		at.caPath = strings.TrimPrefix(at.caFile, "file://")
		if options.ResolvePath != nil {
			at.caPath, err = options.ResolvePath(at.caPath)
		}
		if err != nil {
			err = fmt.Errorf("names a CA file that cannot be used: %w", err)
		}
	}
	if err != nil {
		options.Fail("url", "%v", err)
	}
	if at.createDatabase {
		ignored = append(ignored, "createDatabaseIfNotExist") // a new database would lack the table
	}
	for _, name := range ignored {
		hint := ""
		if slices.Contains(zoneParameters, name) {
			hint = "; to choose the zone of a TIMESTAMP, SET 'table.local-time-zone' before CREATE TABLE"
		}
		options.Warn(connector.Warning{Code: connector.NoEffect, Text: "parameter " + name + " of option 'url' has no effect in Joinery" + hint})
	}
	at.user, at.password = options.String("username", at.user), options.String("password", at.password)
	if at.user == "" {
		options.Fail("username", "is required")
	}
	return at
}

var errURLForm = errors.New("must have the form jdbc:mysql://HOST:PORT/DATABASE or jdbc:mariadb://HOST:PORT/DATABASE, " +
	"with one host and any special character percent-encoded")

// urlScheme allows a mode of failover, which means nothing with one host.
var urlScheme = regexp.MustCompile(`(?i)^jdbc:(mysql|mariadb):(?:(?:loadbalance|replication|failover|sequential|aurora):)?//`)

// parseURL reads a JDBC URL. Its errors never quote the URL, which may hold a password.
func parseURL(text string) (at endpoint, ignored []string, err error) {
	text = strings.TrimSpace(text)
	scheme := urlScheme.FindStringSubmatch(text)
	if scheme == nil {
		return at, nil, errURLForm
	}
	u, err := url.Parse("mysql://" + text[len(scheme[0]):])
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
	at.sslMode = given.sslMode(at.caFile != "", strings.EqualFold(scheme[1], "mariadb"))
	at.oldestTLS, at.newestTLS = given.tlsVersions()
	at.createDatabase = given.flag("createDatabaseIfNotExist", false)
	at.connectTimeout = given.millis("connectTimeout", defaultConnectTimeout)
	at.socketTimeout = given.millis("socketTimeout", defaultSocketTimeout)
	var fixed []string
	at.variables, fixed, err = parseVariables(given.values["sessionVariables"])
	return at, append(ignored, fixed...), cmp.Or(given.err, err)
}

// Direct is a database for a program that connects by itself, with none of the session settings that tables get.
type Direct struct {
	Config *mysql.Config
	// Create says that the URL asks for the database to be created if it is missing.
	Create bool
	// Ignored names the parameters that have no effect.
	Ignored []string
}

// ParseDirect reads the same URLs as option 'url'. A user or password that is not empty replaces the URL's.
func ParseDirect(text, user, password string) (Direct, error) {
	at, ignored, err := parseURL(text)
	if err != nil {
		return Direct{}, err
	}
	at.user, at.password = cmp.Or(user, at.user), cmp.Or(password, at.password)
	at.caPath = strings.TrimPrefix(at.caFile, "file://")
	config := at.config(slog.Default())
	config.Timeout, config.ReadTimeout = at.connectTimeout, 0 // a statement may take any time
	return Direct{config, at.createDatabase, ignored}, nil
}

// Package jdbc reads a JDBC URL for MySQL or MariaDB, and configures the Go driver from it.
package jdbc

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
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
	"github.com/joinery/joinery/internal/tlsfile"
)

const (
	defaultConnectTimeout = 3 * time.Second
	defaultSocketTimeout  = 30 * time.Second
)

// Endpoint is all that decides a connection. Tables with equal endpoints share a pool.
type Endpoint struct {
	Address, Database string
	User, Password    string
	sslMode           sslMode
	// caFile is as written; caPath is where that led when the table was defined.
	caFile, caPath string
	ConnectTimeout time.Duration
	SocketTimeout  time.Duration
	// oldestTLS and newestTLS are 0 unless the URL limits the versions.
	oldestTLS, newestTLS uint16
	// Variables has a line of NAME=VALUE for each session variable that the URL sets.
	Variables string
	// CreateDatabase says that the URL asks for the database to be created if it is missing.
	CreateDatabase bool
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

var errURLForm = errors.New("must have the form jdbc:mysql://HOST:PORT/DATABASE or jdbc:mariadb://HOST:PORT/DATABASE, " +
	"with one host and any special character percent-encoded")

// urlScheme allows a mode of failover, which means nothing with one host.
var urlScheme = regexp.MustCompile(`(?i)^jdbc:(mysql|mariadb):(?:(?:loadbalance|replication|failover|sequential|aurora):)?//`)

// Parse reads a JDBC URL, and names the parameters that have no effect. Its errors never quote the URL, which may hold a password.
func Parse(text string) (at Endpoint, ignored []string, err error) {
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
	at.Address = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), strconv.FormatUint(port, 10))
	at.Database, at.User = strings.Trim(u.Path, "/"), u.User.Username()
	at.Password, _ = u.User.Password()
	given, ignored, err := parseParameters(u.RawQuery)
	if err != nil {
		return at, nil, err
	}
	at.User, at.Password = cmp.Or(given.values["user"], at.User), cmp.Or(given.values["password"], at.Password)
	at.caFile = cmp.Or(given.values["sslCa"], given.values["serverSslCert"])
	at.caPath = strings.TrimPrefix(at.caFile, "file://")
	at.sslMode = given.sslMode(at.caFile != "", strings.EqualFold(scheme[1], "mariadb"))
	at.oldestTLS, at.newestTLS = given.tlsVersions()
	at.CreateDatabase = given.flag("createDatabaseIfNotExist", false)
	at.ConnectTimeout = given.millis("connectTimeout", defaultConnectTimeout)
	at.SocketTimeout = given.millis("socketTimeout", defaultSocketTimeout)
	var fixed []string
	at.Variables, fixed, err = parseVariables(given.values["sessionVariables"])
	return at, append(ignored, fixed...), cmp.Or(given.err, err)
}

// ReadOptions reads the options 'url', 'username' and 'password' of a table.
func ReadOptions(options *connector.Options) Endpoint {
	at, ignored, err := Parse(options.Required("url"))
	if err == nil && at.caFile != "" && options.ResolvePath != nil {
		at.caPath, err = options.ResolvePath(at.caPath)
		if err != nil {
			err = fmt.Errorf("names a CA file that cannot be used: %w", err)
		}
	}
	if err != nil {
		options.Fail("url", "%v", err)
	}
	if at.CreateDatabase {
		ignored = append(ignored, "createDatabaseIfNotExist") // a new database would lack the table
	}
	for _, name := range ignored {
		hint := ""
		if slices.Contains(zoneParameters, name) {
			hint = "; to choose the zone of a TIMESTAMP, SET 'table.local-time-zone' before CREATE TABLE"
		}
		options.Warn(connector.Warning{Code: connector.NoEffect, Text: "parameter " + name + " of option 'url' has no effect in Joinery" + hint})
	}
	at.User, at.Password = options.String("username", at.User), options.String("password", at.Password)
	if at.User == "" {
		options.Fail("username", "is required")
	}
	return at
}

// Config returns the driver's settings for the endpoint.
func (at Endpoint) Config(logger *slog.Logger) *mysql.Config {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", at.Address, at.Database
	config.User, config.Passwd = at.User, at.Password
	config.ReadTimeout, config.WriteTimeout = at.SocketTimeout, at.SocketTimeout
	config.Params = at.driverVariables()
	config.Logger = slog.NewLogLogger(logger.Handler(), slog.LevelDebug)
	config.AllowFallbackToPlaintext = at.sslMode == sslPreferred
	if at.sslMode != sslDisabled {
		host, _, _ := net.SplitHostPort(at.Address)
		// Go cannot check a chain without the name, so verify does the checking that the mode asks for.
		config.TLS = &tls.Config{ServerName: host, InsecureSkipVerify: true, MinVersion: at.oldestTLS, MaxVersion: at.newestTLS}
		if at.sslMode == sslVerifyCA || at.sslMode == sslVerifyIdentity {
			config.TLS.VerifyConnection = func(state tls.ConnectionState) error { return at.verify(host, state.PeerCertificates) }
		}
	}
	return config
}

func (at Endpoint) verify(host string, chain []*x509.Certificate) error {
	client := tlsfile.Client{BadRoots: "the CA file " + at.caFile + " holds no PEM certificate"}
	if at.caPath != "" {
		client.Roots = tlsfile.File("cannot read the CA file", func() (string, error) { return at.caPath, nil })
	}
	if at.sslMode != sslVerifyIdentity {
		host = ""
	}
	if err := client.Verify(chain, host); err != nil {
		return &tls.CertificateVerificationError{Err: err}
	}
	return nil
}

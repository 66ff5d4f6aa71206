package jdbc

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"

	"github.com/go-sql-driver/mysql"

	"github.com/joinery/joinery/internal/tlsfile"
)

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

package jdbc

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestURLs(t *testing.T) {
	for text, want := range map[string]Endpoint{
		"jdbc:mysql://db/shop":                                              {Address: "db:3306", Database: "shop", sslMode: sslPreferred},
		" JDBC:MariaDB://[::1]:3307/my%20shop/?useSSL=FALSE ":               {Address: "[::1]:3307", Database: "my shop", sslMode: sslDisabled},
		"jdbc:mysql://u:p%40@db?useSSL=true":                                {Address: "db:3306", User: "u", Password: "p@", sslMode: sslRequired},
		"jdbc:mariadb://db?useSsl=true":                                     {Address: "db:3306", sslMode: sslVerifyIdentity},
		"jdbc:mariadb:aurora://db?useSsl":                                   {Address: "db:3306", sslMode: sslVerifyIdentity},
		"jdbc:mariadb://db?useSsl=1&trustServerCertificate=true":            {Address: "db:3306", sslMode: sslRequired},
		"jdbc:mariadb://db?useSsl=true&disableSslHostnameVerification=true": {Address: "db:3306", sslMode: sslVerifyCA},
		"jdbc:mysql://db?useSSL=no&allowLoadLocalInfile=true&maxAllowedPacket=1&useLocalSessionState=true": {
			Address: "db:3306", sslMode: sslDisabled,
		},
		"jdbc:mysql://db?enabledTLSProtocols=TLSv1,TLSv1.1,TLSv1.2&useOldAliasMetadataBehavior=true&transformedBitIsBoolean=true": {
			Address: "db:3306", sslMode: sslPreferred, oldestTLS: tls.VersionTLS12, newestTLS: tls.VersionTLS12,
		},
		"jdbc:mysql://db?sessionVariables=sql_mode='A,B';time_zone='%2B08:00',@@FOREIGN_KEY_CHECKS=0, @tenant=\"x\"": {
			Address: "db:3306", sslMode: sslPreferred, Variables: "sql_mode='A,B'\nforeign_key_checks=0\n@tenant='x'\n",
		},
		"jdbc:mysql:///s?user=u&serverTimezone=GMT%2B8&sslmode=verify-full&sslCa=ca.pem": {
			Address: "localhost:3306", Database: "s", User: "u", sslMode: sslVerifyIdentity, caFile: "ca.pem", caPath: "ca.pem",
		},
	} {
		want.ConnectTimeout, want.SocketTimeout = 3*time.Second, 30*time.Second
		if got, _, err := Parse(text); err != nil || got != want {
			t.Errorf("%s = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestCertificatesAreCheckedAsTheModeAsks(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	chain, ca := []*x509.Certificate{server.Certificate()}, writeCA(t, server.Certificate().Raw)
	for _, c := range []struct {
		mode     sslMode
		ca, host string
		trusted  bool
	}{
		{sslVerifyCA, ca, "other", true}, {sslVerifyIdentity, ca, "127.0.0.1", true},
		{sslVerifyIdentity, ca, "other", false}, {sslVerifyCA, "", "127.0.0.1", false}, {sslVerifyCA, ca + "x", "127.0.0.1", false},
	} {
		if err := (Endpoint{sslMode: c.mode, caPath: c.ca}).verify(c.host, chain); (err == nil) != c.trusted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func writeCA(t *testing.T, certificate []byte) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

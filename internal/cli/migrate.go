package cli

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"

	"github.com/joinery/joinery/migrations"
)

// Migration is the migrate command.
type Migration struct {
	URL, Username, Password string
	Dir                     string // if empty, the embedded sample is applied
}

// Run applies the migrations that the database lacks, and lists them on out.
func (m Migration) Run(ctx context.Context, out io.Writer) error {
	config, err := m.config()
	if err != nil {
		return err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()

	files := fs.FS(migrations.FS)
	if m.Dir != "" {
		files = os.DirFS(m.Dir)
	}
	// Several folders may share a database, and be applied in any order.
	provider, err := goose.NewProvider(goose.DialectMySQL, db, files, goose.WithAllowOutofOrder(true))
	if err != nil {
		return fmt.Errorf("cannot read the migrations in %s, which must be named like 00001_name.sql: %w", cmp.Or(m.Dir, "the binary"), err)
	}
	applied, err := provider.Up(ctx)
	if err != nil {
		return fmt.Errorf("migrating %s at %s: %w", config.DBName, config.Addr, err)
	}
	for _, result := range applied {
		fmt.Fprintln(out, "applied", result.Source.Path)
	}
	if len(applied) == 0 {
		fmt.Fprintln(out, "the database is up to date")
	}
	return nil
}

// driverTLS maps a URL's sslMode to the driver's setting.
var driverTLS = map[string]string{
	"": "preferred", "DISABLED": "false", "PREFERRED": "preferred", "REQUIRED": "skip-verify", "VERIFY_IDENTITY": "true",
}

// config reads the JDBC URL. Its errors never quote the URL, which may hold a password.
func (m Migration) config() (*mysql.Config, error) {
	u, err := url.Parse(strings.TrimPrefix(m.URL, "jdbc:"))
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mariadb" || strings.Trim(u.Path, "/") == "" || u.User != nil {
		return nil, errors.New("--url must have the form jdbc:mysql://HOST:PORT/DATABASE")
	}
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "3306"))
	config.DBName, config.User, config.Passwd = strings.Trim(u.Path, "/"), m.Username, m.Password
	config.Timeout, config.ParseTime = 10*time.Second, true

	parameters, err := url.ParseQuery(u.RawQuery)
	config.TLSConfig = driverTLS[strings.ToUpper(parameters.Get("sslMode"))]
	if parameters.Del("sslMode"); err != nil || config.TLSConfig == "" || len(parameters) > 0 {
		return nil, errors.New("the only parameter that migrate takes in --url is sslMode: DISABLED, PREFERRED, REQUIRED or VERIFY_IDENTITY")
	}
	return config, nil
}

package cli

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"

	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/migrations"
	"github.com/joinery/joinery/row"
)

// Migration is the migrate command.
type Migration struct {
	URL, Username, Password string
	Dir                     string // if empty, the embedded sample is applied
}

// Run applies the migrations that the database lacks, and lists them on out.
func (m Migration) Run(ctx context.Context, out io.Writer) error {
	at, ignored, err := jdbc.Parse(m.URL)
	if err != nil {
		return fmt.Errorf("--url %w", err)
	}
	if at.Database == "" {
		return errors.New("--url names no database; end it with /DATABASE")
	}
	for _, name := range ignored {
		fmt.Fprintf(out, "parameter %s of --url has no effect\n", name)
	}
	at.User, at.Password = cmp.Or(m.Username, at.User), cmp.Or(m.Password, at.Password)
	config := at.Config(slog.Default())
	config.Timeout, config.ReadTimeout = at.ConnectTimeout, 0 // a statement may take any time
	config.ParseTime = true
	if at.CreateDatabase {
		if err := createDatabase(ctx, config); err != nil {
			return fmt.Errorf("creating %s at %s: %w", config.DBName, config.Addr, err)
		}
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

func createDatabase(ctx context.Context, config *mysql.Config) error {
	server := config.Clone()
	server.DBName = ""
	connector, err := mysql.NewConnector(server)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	_, err = db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS "+row.QuoteName(config.DBName))
	return err
}

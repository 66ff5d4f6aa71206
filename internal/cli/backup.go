package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/joinery/joinery/enrich"
)

const maxProblemBytes = 64 << 10

// Backup is the backup command.
type Backup struct{ URL, Token string }

// Save replaces the file at path only with a backup that is whole and on disk.
func (b Backup) Save(ctx context.Context, path string, out io.Writer) error {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w", err)
	}
	defer os.Remove(partial.Name())
	seq, err := b.download(ctx, partial)
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
		return err
	}
	fmt.Fprintf(out, "saved %s, as of transaction %d\n", path, seq)
	return nil
}

func (b Backup) download(ctx context.Context, file *os.File) (uint64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(b.URL, "/")+"/v1/backup", nil)
	if err != nil || request.URL.Host == "" {
		return 0, errors.New("--url must be the server's URL, such as http://127.0.0.1:8080")
	}
	// The variable may be the server's own, which can list several.
	if token, _, _ := strings.Cut(b.Token, tokenSeparator); token != "" {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("the server does not answer; check --url: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return 0, refusal(reply)
	}
	if _, err := io.Copy(file, reply.Body); err != nil {
		return 0, fmt.Errorf("the backup was cut short, and nothing is saved: %w", err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	return enrich.VerifyBackup(bufio.NewReader(file))
}

func refusal(reply *http.Response) error {
	problem := struct{ Detail string }{"check --url"}
	if reply.StatusCode == http.StatusUnauthorized {
		problem.Detail = "give its admin token with --admin-token"
	} else {
		_ = json.NewDecoder(io.LimitReader(reply.Body, maxProblemBytes)).Decode(&problem) // a proxy's page has no detail
	}
	return fmt.Errorf("the server answered %d: %s", reply.StatusCode, printable(problem.Detail))
}

// Restore makes the data folder dir from the backup at path.
func Restore(path, dir string, out io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	defer file.Close()
	seq, err := enrich.Restore(bufio.NewReader(file), dir)
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	fmt.Fprintf(out, "restored %s, as of transaction %d\n", dir, seq)
	return nil
}

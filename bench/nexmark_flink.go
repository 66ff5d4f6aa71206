package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
)

// An answer is what Flink made of one query.
type answer struct {
	result
	Fingerprint uint32 `json:"fingerprint"`
	// Seconds is the fastest of Passes, which show whether the JVM had warmed up.
	Seconds float64   `json:"seconds,omitempty"`
	Passes  []float64 `json:"passes,omitempty"`
}

// answers holds them by the query's name.
type answers map[string]answer

// loadAnswers gives none if the file is missing.
func loadAnswers(path string) (answers, error) {
	saved := answers{}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &saved)
	}
	return saved, err
}

func (a answers) save(path string) error {
	content, err := json.MarshalIndent(a, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

// askFlink runs the queries through flink/nexmark in one new JVM, each over and over for so many seconds, and adds
// their answers to into.
func (e *eventSet) askFlink(ctx context.Context, script string, seconds int, into answers, queries ...query) error {
	flink := command(ctx, script, e.dir, strconv.Itoa(e.readers), strconv.Itoa(seconds))
	flink.Env = append(os.Environ(), "EVENTS="+strconv.Itoa(e.count))
	for _, q := range queries {
		flink.Args = append(flink.Args, q.name)
		if err := e.write(q.name+".sql", q.sql); err != nil {
			return err
		}
	}
	output, err := flink.Output()
	if err != nil {
		return fmt.Errorf("running Flink: %w", err)
	}
	lines := json.NewDecoder(bytes.NewReader(output))
	for _, q := range queries {
		a := answer{Fingerprint: e.fingerprint(q)}
		if err := lines.Decode(&a); err != nil {
			return fmt.Errorf("reading Flink's answer to %s: %w", q.name, err)
		}
		into[q.name] = a
	}
	return nil
}

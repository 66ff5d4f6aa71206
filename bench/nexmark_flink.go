package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

// A flinkPeer runs queries on Flink through flink/nexmark, from files in a folder of its own.
type flinkPeer struct {
	script, dir string
	events      *eventSet
	readers     int
}

// writeInputs deals the bodies out by turns to a file for each reader, so that all move through event time together.
// There is no closing event, since the end of the input closes Flink's windows.
func (f flinkPeer) writeInputs() error {
	if err := os.Mkdir(filepath.Join(f.dir, "events"), 0o755); err != nil {
		return err
	}
	for reader := range f.readers {
		file, err := os.Create(filepath.Join(f.dir, "events", "part-"+strconv.Itoa(reader)))
		if err != nil {
			return err
		}
		for i := reader; i < len(f.events.bodies) && err == nil; i += f.readers {
			_, err = file.Write(f.events.bodies[i])
		}
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return errors.Join(f.write("side_input.csv", string(sideInput())), f.write("events.sql", nexmarkSQL("events")))
}

func (f flinkPeer) write(name, content string) error {
	return os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644)
}

// ask runs the queries in one new JVM, each over and over for so many seconds, and adds their answers to into.
func (f flinkPeer) ask(ctx context.Context, seconds int, into answers, queries ...query) error {
	flink := command(ctx, f.script, f.dir, strconv.Itoa(f.readers), strconv.Itoa(seconds))
	for _, q := range queries {
		flink.Args = append(flink.Args, q.name)
		if err := f.write(q.name+".sql", q.sql); err != nil {
			return err
		}
	}
	output, err := flink.Output()
	if err != nil {
		return fmt.Errorf("running Flink: %w", err)
	}
	lines := json.NewDecoder(bytes.NewReader(output))
	for _, q := range queries {
		a := answer{Fingerprint: f.events.fingerprint(q)}
		if err := lines.Decode(&a); err != nil {
			return fmt.Errorf("reading Flink's answer to %s: %w", q.name, err)
		}
		into[q.name] = a
	}
	return nil
}

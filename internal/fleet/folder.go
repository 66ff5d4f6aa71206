package fleet

// With Flink, a data folder holds only copies: flink/HASH, for each version of the script, has that version's split
// and the engine's folder. The split is kept so that a restart needs nothing from MySQL.

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/replicated"
	"github.com/joinery/joinery/internal/replica"
)

// splitFormat is raised when a stored split must be made again.
const splitFormat = 2

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

// loadSplit returns the split of a script, and the folder for its engine.
func loadSplit(ctx context.Context, config enrich.Config, script enrich.Script, fleet string) (string, *replica.Split, error) {
	if _, err := os.Stat(filepath.Join(config.Dir, "joinery.json")); err == nil {
		return "", nil, fmt.Errorf("%s holds a server's own events and state, which do not move to Flink; give --data a new folder", config.Dir)
	}
	version := filepath.Join(config.Dir, "flink", digest(fmt.Sprint(splitFormat), fleet, script.SQL))
	path, folder := filepath.Join(version, "split.json"), filepath.Join(version, "engine")
	var split *replica.Split
	if stored, err := os.ReadFile(path); err == nil && json.Unmarshal(stored, &split) == nil && split != nil {
		return folder, split, nil
	}
	split, err := replicated.Split(ctx, config, script, fleet)
	if err != nil {
		return "", nil, err
	}
	stored, err := json.Marshal(split)
	if err == nil { // an engine whose split was lost in a crash may have other columns
		err = os.RemoveAll(version)
	}
	if err == nil {
		err = os.MkdirAll(version, 0o700)
	}
	if err == nil {
		err = os.WriteFile(path, stored, 0o600)
	}
	return folder, split, err
}

func removeOtherSplits(engineFolder string, logger *slog.Logger) {
	version := filepath.Dir(engineFolder)
	entries, _ := os.ReadDir(filepath.Dir(version))
	for _, entry := range entries {
		other := filepath.Join(filepath.Dir(version), entry.Name())
		if _, err := os.Stat(filepath.Join(other, "split.json")); err != nil || other == version {
			continue
		}
		if err := os.RemoveAll(other); err != nil {
			logger.Warn("cannot remove the copies made for an earlier script", "error", err)
		}
	}
}

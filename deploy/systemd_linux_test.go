package deploy_test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestSystemdAcceptsTheUnit(t *testing.T) {
	unit := strings.Replace(read(t, "joinery.service"), "/usr/local/bin/joinery", binary, 1)
	output := tool(t, "systemd-analyze", "verify", write(t, filepath.Join(t.TempDir(), "joinery.service"), unit))
	// An unknown setting or a bad value is only a warning.
	if strings.Contains(output, "joinery.service") {
		t.Error(output)
	}
}

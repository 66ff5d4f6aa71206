package deploy_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
)

func TestTheStatefulSetsArgumentsServeItsProbes(t *testing.T) {
	manifest := read(t, "kubernetes.yaml")
	port := mustFind(t, `containerPort: (\d+)`, manifest)[0]
	if !strings.Contains(manifest, "- --listen=0.0.0.0:"+port+"\n") {
		t.Fatalf("the server does not listen on the container's port, %s", port)
	}
	server := serveRelocated(t, append(mustFind(t, `(?m)^ +- (serve|--\S+)$`, manifest), "--listen=127.0.0.1:0"))
	for _, probe := range mustFind(t, `httpGet: \{path: (\S+),`, manifest) {
		server.Get(probe).Is(http.StatusOK) // the kubelet has no token
	}
}

func TestTheUnitsCommandServes(t *testing.T) {
	serveRelocated(t, strings.Fields(mustFind(t, `ExecStart=\S+ (.*)`, read(t, "joinery.service"))[0]))
}

// serveRelocated moves the paths among args into a temporary folder, and checks that the pipeline runs behind a token.
func serveRelocated(t *testing.T, args []string) apitest.Client {
	root := t.TempDir()
	write(t, filepath.Join(root, "pipeline.sql"), "CREATE TABLE words (word STRING)")
	relocate := strings.NewReplacer("=/etc/joinery/", "="+root+"/", "=/", "="+root+"/")
	for i, arg := range args {
		args[i] = relocate.Replace(arg)
	}
	server := serve(t, []string{"JOINERY_ADMIN_TOKEN=example"}, args...)
	server.As("example").Post("words", `{"word": "Hello"}`).Is(http.StatusOK)
	return server
}

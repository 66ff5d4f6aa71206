package joinery

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// hidesWrite reports whether the header of an if changes anything but the error or ok that its condition tests.
func hidesWrite(s *ast.IfStmt) bool {
	assignment, ok := s.Init.(*ast.AssignStmt)
	if !ok || assignment.Tok == token.DEFINE {
		return s.Init != nil && !ok
	}
	result, ok := assignment.Lhs[len(assignment.Lhs)-1].(*ast.Ident)
	if !ok || len(assignment.Rhs) > 1 || (result.Name != "ok" && !strings.HasSuffix(strings.ToLower(result.Name), "err")) {
		return true
	}
	for node := range ast.Preorder(s.Cond) {
		if name, ok := node.(*ast.Ident); ok && name.Name == result.Name {
			return false
		}
	}
	return true
}

func TestNoWriteHidesInAnIfHeader(t *testing.T) {
	files, checked := token.NewFileSet(), 0
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		checked++
		for node := range ast.Preorder(file) {
			if s, ok := node.(*ast.IfStmt); ok && hidesWrite(s) {
				t.Errorf("%s: put this write on a line of its own", files.Position(s.Pos()))
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

package docs

import (
	"bytes"
	"go/ast"
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

const (
	mainModulePath      = "github.com/later-queue/later"
	mainModuleDirectory = "../.."
)

func TestExampleProgramsCompileInExternalModule(t *testing.T) {
	examplesDirectory := filepath.Join(mainModuleDirectory, "examples")
	entries, err := os.ReadDir(examplesDirectory)
	if err != nil || len(entries) == 0 {
		t.Fatalf("found %d examples, error %v", len(entries), err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			moduleDirectory := createExternalModule(t)
			if err := os.CopyFS(moduleDirectory, os.DirFS(filepath.Join(examplesDirectory, entry.Name()))); err != nil {
				t.Fatal(err)
			}
			runGoOffline(t, moduleDirectory, "vet", "./...")
			// Such an import compiles, but refers to the original instead of the copy.
			for importPath := range strings.FieldsSeq(runGoOffline(t, moduleDirectory, "list", "-deps", "-test", "./...")) {
				if strings.HasPrefix(importPath, mainModulePath+"/examples/") {
					t.Errorf("the copy imports %s", importPath)
				}
			}
		})
	}
}

// pkg.go.dev shows the Play program of an example, which go/doc can generate
// only if the example uses nothing from another file of its package.
func TestExampleFunctionsAreSelfContained(t *testing.T) {
	moduleDirectory, exampleCount := createExternalModule(t), 0
	for _, path := range listPublicTestFiles(t) {
		fileSet := token.NewFileSet()
		file, err := parser.ParseFile(fileSet, path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range doc.Examples(file) {
			exampleCount++
			if example.Play == nil {
				t.Errorf("%s: Example%s is not self-contained: it must be in a _test package, and use no declaration of another file", path, example.Name)
				continue
			}
			writeExampleProgram(t, filepath.Join(moduleDirectory, file.Name.Name+example.Name+strconv.Itoa(exampleCount)), fileSet, example.Play)
		}
	}
	if exampleCount == 0 {
		t.Fatal("found no Example function")
	}
	runGoOffline(t, moduleDirectory, "vet", "./...")
}

// listPublicTestFiles returns the test files of the main module outside internal directories.
func listPublicTestFiles(t *testing.T) (paths []string) {
	t.Helper()
	excluded := []string{".git", "bench", "internal", "test", "testdata"}
	err := filepath.WalkDir(mainModuleDirectory, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains(excluded, entry.Name()) {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, "_test.go") {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func writeExampleProgram(t *testing.T, directory string, fileSet *token.FileSet, program *ast.File) {
	t.Helper()
	var source bytes.Buffer
	if err := format.Node(&source, fileSet, program); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(directory, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(directory, "main.go"), source.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
}

// createExternalModule returns the directory of a module that requires this
// checkout. It starts from the main module's go.mod and go.sum, so that every
// requirement resolves from the module cache.
func createExternalModule(t *testing.T) string {
	t.Helper()
	directory := t.TempDir()
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(mainModuleDirectory, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(directory, name), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	replacement, err := filepath.Abs(mainModuleDirectory)
	if err != nil {
		t.Fatal(err)
	}
	runGoOffline(t, directory, "mod", "edit", "-module=example.com/app",
		"-require="+mainModulePath+"@v0.0.0", "-replace="+mainModulePath+"="+replacement)
	return directory
}

// runGoOffline runs the go command in directory, and returns its standard output.
func runGoOffline(t *testing.T, directory string, args ...string) string {
	t.Helper()
	cmd := testutil.NewCommand(t, "go", args...)
	cmd.Dir, cmd.Stderr = directory, t.Output()
	cmd.Env = append(cmd.Environ(), "GOFLAGS=-mod=mod", "GOPROXY=off", "GOWORK=off")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return string(output)
}

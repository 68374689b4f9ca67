//go:build compatibility

package release

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// userModulePath is outside modulePath, so the module can import only public packages.
const userModulePath = "example.com/user"

// smtpTestDirectory is the one internal package that the released examples import.
const smtpTestDirectory = "internal/smtptest/"

// rootTestHelpers is the declaration that the released root examples take from helpers_test.go.
const rootTestHelpers = `package later_test

import (
	"log/slog"

	"github.com/later-queue/later"
)

var quiet = later.Logger(slog.New(slog.DiscardHandler))
`

func TestReleasedProgramsBuildAndPass(t *testing.T) {
	release, module := extractRelease(t), t.TempDir()
	writeUserModule(t, release, module)
	copyExamples(t, release, module)
	writeFile(t, filepath.Join(module, "helpers_test.go"), rootTestHelpers)
	writeFile(t, filepath.Join(module, "snippets", "snippets.go"), wrapSnippets(t, release))

	// With -mod=mod, go raises the requirements that this checkout has raised.
	runCommand(t, module, "go", "build", "-mod=mod", "-buildvcs=false", "./...")
	t.Log("\n" + runCommand(t, module, "go", "test", "-mod=mod", "-buildvcs=false", "-count=1", "./..."))
}

// writeUserModule writes a go.mod with the requirements of the release, and a
// replace directive to this checkout.
func writeUserModule(t *testing.T, release, module string) {
	checkout, err := filepath.Abs(repositoryRoot)
	assertNoError(t, err)
	writeFile(t, filepath.Join(module, "go.mod"), readFile(t, filepath.Join(release, "go.mod")))
	writeFile(t, filepath.Join(module, "go.sum"), readFile(t, filepath.Join(release, "go.sum"))+readFile(t, filepath.Join(checkout, "go.sum")))
	runCommand(t, module, "go", "mod", "edit", "-module", userModulePath, "-require", modulePath+"@v0.0.0", "-replace", modulePath+"="+checkout)
}

// copyExamples copies the example programs and the example tests of the public
// packages. It changes only the import paths of the packages that it copies.
func copyExamples(t *testing.T, release, module string) {
	importPaths := strings.NewReplacer(
		`"`+modulePath+"/examples/", `"`+userModulePath+"/examples/",
		`"`+modulePath+"/internal/smtptest", `"`+userModulePath+"/internal/smtptest",
	)
	assertNoError(t, fs.WalkDir(os.DirFS(release), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		isTest := strings.HasSuffix(name, "_test.go")
		if strings.HasPrefix(name, "examples/") ||
			isTest && strings.HasPrefix(path.Base(name), "example_") ||
			!isTest && strings.HasPrefix(name, smtpTestDirectory) {
			writeFile(t, filepath.Join(module, name), importPaths.Replace(readFile(t, filepath.Join(release, name))))
		}
		return nil
	}))
}

var goCodeBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")

// snippetPreamble has the imports and the identifiers that the released documentation leaves to the reader.
const snippetPreamble = `package snippets

import (
	"context"; "database/sql"; "errors"; "fmt"; "iter"; "log"; "net/http"; "testing"; "testing/synctest"; "time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"go.opentelemetry.io/otel"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/kafka"
	"github.com/later-queue/later/latertest"
	"github.com/later-queue/later/metrics"
	"github.com/later-queue/later/postgres"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/mail/ses"
	"github.com/later-queue/later/send/webhook"
	"github.com/later-queue/later/tracing"
)

type User struct { ID, Email string; Created time.Time }
type Customer struct { URL string; Secrets []string }

var (
	ctx          context.Context
	t            *testing.T
	user         User
	id           later.ID
	box          *later.Box
	q, welcome   *later.Queue[User]
	mux          *http.ServeMux
	pool         *pgxpool.Pool
	mechanism    sasl.Mechanism
	customers    interface{ Find(context.Context, string) (Customer, error) }
	sendWelcome  func(context.Context, User) error
	usersSince   func(time.Time) iter.Seq2[User, error]
	requireStaff func(http.Handler) http.Handler
	NewApp       func(*later.Box) interface{ SignUp(string) }
)
`

// wrapSnippets returns a Go file with one function for each Go code block of the released documentation.
func wrapSnippets(t *testing.T, release string) string {
	pages, err := fs.Glob(os.DirFS(release), "docs/*.md")
	assertNoError(t, err)
	var functions []string
	for _, page := range append(pages, "README.md") {
		for _, block := range goCodeBlock.FindAllStringSubmatch(readFile(t, filepath.Join(release, page)), -1) {
			body := strings.ReplaceAll(block[1], "{ … }", "{ _, _ = job, err }") // the elided loop body in docs/library.md
			functions = append(functions, fmt.Sprintf("\n// From %s.\nfunc _() {\n%s}\n", page, body))
		}
	}
	if len(functions) == 0 {
		t.Fatal("the released documentation has no Go code blocks")
	}
	t.Logf("%d code blocks of the documentation", len(functions))
	return markVariablesUsed(t, snippetPreamble+strings.Join(functions, ""))
}

// markVariablesUsed appends "_ = name" to each short variable declaration in a
// block of source, because a snippet may leave its results unused.
func markVariablesUsed(t *testing.T, source string) string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "snippets.go", source, parser.SkipObjectResolution)
	assertNoError(t, err)
	insertions := map[int]string{} // by byte offset
	for node := range ast.Preorder(file) {
		block, isBlock := node.(*ast.BlockStmt)
		if !isBlock {
			continue
		}
		for _, statement := range block.List {
			if assignment, ok := statement.(*ast.AssignStmt); ok && assignment.Tok == token.DEFINE {
				for _, variable := range assignment.Lhs {
					if name := variable.(*ast.Ident).Name; name != "_" {
						insertions[files.Position(assignment.End()).Offset] += "; _ = " + name
					}
				}
			}
		}
	}
	var result strings.Builder
	for offset, character := range source {
		result.WriteString(insertions[offset])
		result.WriteRune(character)
	}
	return result.String()
}

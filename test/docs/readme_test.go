package docs

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

// fragmentImports and fragmentDeclarations are in scope for a code block that is not a
// whole file.
const fragmentImports = `package main
import (
	"context"; "database/sql"; "errors"; "fmt"; "log"; "log/slog"; "net/http"; "os"; "syscall"; "testing"; "testing/synctest"; "time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/latertest"
	"github.com/later-queue/later/postgres"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/webhook"
)
`

const fragmentDeclarations = `
type User struct{ ID, Name, Email string; Created time.Time }
func usersSince(time.Time) func(func(User, error) bool) { return nil }
func NewApp(*later.Box) interface{ SignUp(string) } { return nil }
func sendWelcome(context.Context, User) error { return nil }
var (
	ctx     context.Context
	t       *testing.T
	id      later.ID
	user    User
	users   []User
	box     *later.Box
	welcome *later.Queue[User]
	mux     *http.ServeMux
	tx      *sql.Tx
)
`

func TestReadmeGoCodeCompiles(t *testing.T) { checkPageGoCode(t, "README.md") }

func TestLibraryPageGoCodeCompiles(t *testing.T) { checkPageGoCode(t, "docs/library.md") }

func TestFailuresPageGoCodeCompiles(t *testing.T) { checkPageGoCode(t, "docs/failures.md") }

func checkPageGoCode(t *testing.T, page string) {
	t.Helper()
	text, err := readPage(os.DirFS(repositoryRoot), page)
	if err != nil {
		t.Fatal(err)
	}
	checker, blockCount := newTypeChecker(t), 0
	for _, block := range fencedCodeBlock.FindAllStringSubmatch(text, -1) {
		if language, code := block[1], block[2]; language == "go" {
			blockCount++
			if err := checker.checkSnippet(code); err != nil {
				t.Errorf("%v\nin this block (names that the reader supplies belong in fragmentDeclarations):\n%s", err, code)
			}
		}
	}
	if blockCount == 0 {
		t.Errorf("%s has no Go code", page)
	}
}

func TestTypeCheckerReportsErrors(t *testing.T) {
	checker := newTypeChecker(t)
	for code, expected := range map[string]string{
		`later.Start(box)`:                            "undefined: later.Start",
		`id, err := welcome.Push(ctx, "not a user")`:  "cannot use",
		"package main\nimport \"os\"\nfunc main() {}": "not used",
	} {
		if err := checker.checkSnippet(code); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected an error with %q", code, err, expected)
		}
	}
}

type typeChecker struct {
	files    *token.FileSet
	importer types.Importer
}

func newTypeChecker(t *testing.T) typeChecker {
	files := token.NewFileSet()
	return typeChecker{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		export, err := testutil.NewCommand(t, "go", "-C", repositoryRoot, "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, fmt.Errorf("go list %s: %w", path, err)
		}
		return os.Open(strings.TrimSpace(string(export)))
	})}
}

// checkSnippet type-checks code, which is a whole file or a function body. A body may
// leave variables unused.
func (checker typeChecker) checkSnippet(code string) error {
	_, err := parser.ParseFile(checker.files, "", code, parser.PackageClauseOnly)
	isFragment := err != nil
	if isFragment {
		code = fragmentImports + fragmentDeclarations + "func _() (err error) {\n{\n//line block:1\n" + code + "\n}\nreturn\n}"
	}
	file, err := parser.ParseFile(checker.files, "block", code, 0)
	if err != nil {
		return err
	}
	var problems []error
	config := types.Config{Importer: checker.importer, Error: func(err error) {
		if !isFragment || !strings.Contains(err.Error(), "and not used") {
			problems = append(problems, err)
		}
	}}
	_, _ = config.Check("main", checker.files, []*ast.File{file}, nil) // reports through Error
	return errors.Join(problems...)
}

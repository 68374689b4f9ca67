package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	testDeclaration = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz)\w+)\(`)
	testNamePattern = regexp.MustCompile(`\b(?:Test|Benchmark|Fuzz)[A-Z]\w*`)

	// A path in prose is a whole code span that is a Go file, or starts with a source directory. The pattern
	// includes "store" and "torture" so that their paths from the first release are reported.
	spanPathPattern = regexp.MustCompile("^`((?:admin|bench|cmd|docs|examples|internal|metrics|packaging|scripts|send|store|test|torture)/[\\w./-]*|[\\w/]+\\.go)`$")

	// A path in a command is a script, or a "./" argument of the go command, relative to its -C directory.
	goCommandPattern    = regexp.MustCompile("\\bgo (?:-C (\\S+) )?(?:build|install|run|test|vet) [^`#|\n]*")
	relativePathPattern = regexp.MustCompile(` \./([\w./-]+)`)
	scriptPathPattern   = regexp.MustCompile(`\bscripts/[\w.-]*\w`)
)

func TestCitedTestsAndPathsExist(t *testing.T) {
	missing, err := findMissingReferences(os.DirFS(repositoryRoot))
	if err != nil {
		t.Fatal(err)
	}
	for _, reference := range missing {
		t.Errorf("%s does not exist", reference)
	}
}

func TestFindMissingReferencesReportsTestsAndPaths(t *testing.T) {
	missing, err := findMissingReferences(fstest.MapFS{
		"test/e2e/a_test.go": {Data: []byte("package e2e\nfunc TestPresent(t *testing.T) {}\n")},
		"CHANGELOG.md":       {Data: []byte("`store/removed`")},
		"README.md": {Data: []byte("`TestPresent` `TestAbsent` `test/e2e` `internal/absent` `absent.go` `net/http`\n" +
			"```sh\ngo -C test test ./e2e ./...\ngo test ./e2e\nscripts/absent v2\n```\n")},
	})
	expected := []string{"README.md: TestAbsent", "README.md: absent.go", "README.md: e2e", "README.md: internal/absent", "README.md: scripts/absent"}
	if err != nil || !slices.Equal(missing, expected) {
		t.Errorf("got %q (%v), expected %q", missing, err, expected)
	}
}

// findMissingReferences returns "page: reference", sorted, for each test or path that a page cites and
// files lacks. It ignores the changelog, which names what was removed.
func findMissingReferences(files fs.FS) (missing []string, err error) {
	pages, declaredTests := map[string]string{}, map[string]bool{}
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && (name == ".git" || name == "dist"):
			return fs.SkipDir
		case path.Ext(name) == ".md" && name != "CHANGELOG.md":
			pages[name], err = readPage(files, name)
		case strings.HasSuffix(name, "_test.go"):
			var source string
			source, err = readPage(files, name)
			for _, match := range testDeclaration.FindAllStringSubmatch(source, -1) {
				declaredTests[match[1]] = true
			}
		}
		return err
	})
	for page, text := range pages {
		for _, testName := range testNamePattern.FindAllString(text, -1) {
			if !declaredTests[testName] {
				missing = append(missing, page+": "+testName)
			}
		}
		for _, citedPath := range listCitedPaths(text) {
			if _, err := fs.Stat(files, path.Clean(citedPath)); err != nil {
				missing = append(missing, page+": "+citedPath)
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), err
}

// linkTextPattern matches the text of a link, whose target TestRelativeLinksResolve checks.
var linkTextPattern = regexp.MustCompile(`\[[^\]\n]*\]\(`)

// listCitedPaths returns the paths in text, relative to the repository root.
func listCitedPaths(text string) []string {
	paths := scriptPathPattern.FindAllString(text, -1)
	prose := linkTextPattern.ReplaceAllString(fencedCodeBlock.ReplaceAllString(text, ""), "")
	for _, span := range codeSpan.FindAllString(prose, -1) {
		if match := spanPathPattern.FindStringSubmatch(span); match != nil {
			paths = append(paths, match[1])
		}
	}
	for _, command := range goCommandPattern.FindAllStringSubmatch(text, -1) {
		for _, argument := range relativePathPattern.FindAllStringSubmatch(command[0], -1) {
			paths = append(paths, path.Join(command[1], strings.TrimSuffix(argument[1], "...")))
		}
	}
	return paths
}

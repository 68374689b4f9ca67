package docs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const repositoryRoot = "../.."

var (
	fencedCodeBlock    = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	codeSpan           = regexp.MustCompile("`[^`\n]*`")
	linkPattern        = regexp.MustCompile(`(?m)\]\(([^)\s]+)|(?:src|srcset|href)="([^"]+)"|^\[[^\]]+\]: +(\S+)`)
	headingPattern     = regexp.MustCompile(`(?m)^#+ +(.+)`)
	nonAnchorCharacter = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestRelativeLinksResolve(t *testing.T) {
	broken, err := findBrokenLinks(os.DirFS(repositoryRoot))
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range broken {
		t.Error(problem)
	}
}

func TestFindBrokenLinksReportsMissingTargets(t *testing.T) {
	broken, err := findBrokenLinks(fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#later-serve) [b](docs/b.md) [c](https://example.com) `f[T](x)`")},
		"docs/a.md": {Data: []byte("# `later serve`\r\n[up](../README.md) [d](#gone)\r\n```sh\r\n# gone\r\n```\r\n")},
	})
	expected := []string{"README.md: docs/b.md: there is no such file", "docs/a.md: #gone: there is no such heading"}
	if err != nil || !slices.Equal(broken, expected) {
		t.Errorf("got %q (%v), expected %q", broken, err, expected)
	}
}

func findBrokenLinks(files fs.FS) (broken []string, err error) {
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == ".git" || name == "dist") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		text, err := readPageWithoutCode(files, name)
		for _, match := range linkPattern.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			target := cmp.Or(match[1:]...)
			if err := resolveLink(files, name, target); err != nil {
				broken = append(broken, fmt.Sprintf("%s: %s: %v", name, target, err))
			}
		}
		return err
	})
	return broken, err
}

func resolveLink(files fs.FS, from, target string) error {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err
	}
	name := from
	if u.Path != "" {
		name = path.Join(path.Dir(from), u.Path)
	}
	if _, err := fs.Stat(files, name); err != nil {
		return errors.New("there is no such file")
	}
	if u.Fragment == "" || path.Ext(name) != ".md" {
		return nil
	}
	text, err := readPageWithoutCode(files, name)
	for _, match := range headingPattern.FindAllStringSubmatch(text, -1) {
		// This is how GitHub derives the anchor of a heading.
		if u.Fragment == strings.ReplaceAll(nonAnchorCharacter.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") {
			return nil
		}
	}
	return cmp.Or(err, errors.New("there is no such heading"))
}

func readPage(files fs.FS, name string) (string, error) {
	text, err := fs.ReadFile(files, name)
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// readPageWithoutCode returns a page without its blocks of code.
func readPageWithoutCode(files fs.FS, name string) (string, error) {
	text, err := readPage(files, name)
	return fencedCodeBlock.ReplaceAllString(text, ""), err
}

package admin

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These tests compare unexported tables with the text of openapi.yaml. The
// checks that need an OpenAPI parser are in test/openapi, which also verifies
// each endpoint's method and parameters.

func assertSameElements(t *testing.T, inCode, inSpec []string) {
	t.Helper()
	slices.Sort(inCode)
	slices.Sort(inSpec)
	if !slices.Equal(inCode, inSpec) {
		t.Errorf("the code has %q, and openapi.yaml has %q", inCode, inSpec)
	}
}

func TestOpenAPIPathsMatchEndpoints(t *testing.T) {
	var inCode, inSpec []string
	for name := range newAPI(&localOperator{}).endpoints {
		inCode = append(inCode, name)
	}
	for _, match := range regexp.MustCompile(`(?m)^  /(\S+):\r?$`).FindAllStringSubmatch(string(openAPISpec), -1) {
		inSpec = append(inSpec, match[1])
	}
	assertSameElements(t, inCode, inSpec)
}

func TestOpenAPIProblemCodesMatchErrorKinds(t *testing.T) {
	var inCode []string
	for _, kind := range errorKinds {
		inCode = append(inCode, kind.Code)
	}
	match := regexp.MustCompile(`(?m)^ +code: \{type: string, enum: \[(.*)\]\}`).FindStringSubmatch(string(openAPISpec))
	if match == nil {
		t.Fatal(`openapi.yaml has no line "code: {type: string, enum: [...]}"`)
	}
	assertSameElements(t, inCode, strings.Split(match[1], ", "))
}

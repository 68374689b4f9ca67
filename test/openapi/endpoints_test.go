package openapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
)

// loadSpec returns the specification that the API serves, after validating it.
func loadSpec(t *testing.T) *openapi3.T {
	t.Helper()
	box := later.InMemory()
	defer func() { _ = box.Close() }()
	response := admintest.SendRequest(admin.Handler(admin.New(box)), "GET /openapi.yaml")
	spec, err := openapi3.NewLoader().LoadFromData(response.Body.Bytes())
	if err == nil {
		err = spec.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func assertSameElements(t *testing.T, description string, inCode, inSpec []string) {
	t.Helper()
	if inCode, inSpec = slices.Sorted(slices.Values(inCode)), slices.Sorted(slices.Values(inSpec)); !slices.Equal(inCode, inSpec) {
		t.Errorf("%s: the code has %q, and openapi.yaml has %q", description, inCode, inSpec)
	}
}

// TestOpenAPIPathsMatchEndpoints in package admin checks that there are no other paths.
func TestMethodsAndParametersMatchHandler(t *testing.T) {
	box := later.InMemory()
	defer func() { _ = box.Close() }()
	handler := admin.Handler(admin.New(box))
	for path, item := range loadSpec(t).Paths.Map() {
		var inSpec []string
		for method, operation := range item.Operations() {
			inSpec = append(inSpec, method)
			for _, parameter := range operation.Parameters {
				inSpec = append(inSpec, formatParameter(parameter.Value.In, parameter.Value.Name, parameter.Value.Required))
			}
		}
		assertSameElements(t, path, discoverEndpoint(t, handler, path), inSpec)
	}
}

func formatParameter(location, name string, required bool) string {
	return fmt.Sprintf("%s %s required=%t", location, name, required)
}

// discoverEndpoint returns the method and the parameters of path, which it reads
// from the handler's responses to invalid requests.
func discoverEndpoint(t *testing.T, handler http.Handler, path string) []string {
	t.Helper()
	method := admintest.SendRequest(handler, "DELETE "+path).Header().Get("Allow")
	if method == "" {
		t.Fatalf("%s: the response to DELETE has no Allow header", path)
	}
	getProblemDetail := func(query url.Values) string {
		var problem admin.Problem
		response := admintest.SendRequest(handler, method+" "+path+"?"+query.Encode())
		_ = json.Unmarshal(response.Body.Bytes(), &problem) // a successful response leaves Detail empty
		return problem.Detail
	}
	detail := getProblemDetail(url.Values{"undefined": {"1"}})
	_, nameList, found := strings.Cut(detail, "this path takes ")
	if !found {
		t.Fatalf("%s: got %q, expected a list of parameters", path, detail)
	}
	discovered := []string{method}
	if nameList == "none" {
		return discovered
	}
	names := strings.Split(nameList, ", ")
	for _, omitted := range names {
		query := url.Values{}
		for _, name := range names {
			query.Set(name, "1")
		}
		query.Del(omitted)
		required := strings.Contains(getProblemDetail(query), "parameter "+omitted+" is missing")
		discovered = append(discovered, formatParameter("query", omitted, required))
	}
	return discovered
}

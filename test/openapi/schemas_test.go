package openapi

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
)

// A schemaChecker compares the declarations of package admin with the schemas,
// which covers the fields and values that no test response contains. It reads
// the source because reflection reaches neither constants nor unexported types.
type schemaChecker struct {
	*testing.T
	schemas   openapi3.Schemas
	types     map[string]ast.Expr // definitions by type name
	constants map[string][]string // values by type name
	visited   map[string]bool     // by schema name
}

func TestSchemasMatchGoTypes(t *testing.T) {
	c := schemaChecker{t, loadSpec(t).Components.Schemas, map[string]ast.Expr{}, map[string][]string{}, map[string]bool{}}
	for _, path := range admintest.Must(filepath.Glob("../../admin/*.go")) {
		if !strings.HasSuffix(path, "_test.go") {
			c.parseDeclarations(path)
		}
	}
	// StateFailing is a filter value only.
	c.constants["State"] = slices.DeleteFunc(c.constants["State"], func(state string) bool { return state == string(admin.StateFailing) })

	c.checkStruct("timeline")
	c.checkStruct("Problem")
	for method := range reflect.TypeFor[admin.Operator]().Methods() {
		for _, root := range append(slices.Collect(method.Type.Ins()), method.Type.Out(0)) {
			if root.Kind() == reflect.Struct && root != reflect.TypeFor[admin.Filter]() { // a Filter's fields are query parameters
				c.checkStruct(root.Name())
			}
		}
	}
	assertSameElements(t, "types", slices.Collect(maps.Keys(c.visited)), slices.Collect(maps.Keys(c.schemas)))
}

func (c schemaChecker) parseDeclarations(path string) {
	for _, declaration := range admintest.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0)).Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok {
			continue
		}
		for _, spec := range group.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				c.types[spec.Name.Name] = spec.Type
			case *ast.ValueSpec:
				if group.Tok == token.CONST && spec.Type != nil {
					typeName := types.ExprString(spec.Type)
					c.constants[typeName] = append(c.constants[typeName], strings.Trim(types.ExprString(spec.Values[0]), `"`))
				}
			}
		}
	}
}

// checkStruct compares a struct type with the schema of the same name, and returns that schema.
func (c schemaChecker) checkStruct(typeName string) *openapi3.Schema {
	name := strings.ToUpper(typeName[:1]) + typeName[1:]
	definition, isStruct := c.types[typeName].(*ast.StructType)
	if !isStruct || c.schemas[name] == nil {
		c.Fatalf("expected a struct %s in package admin, and a schema %s in openapi.yaml", typeName, name)
	}
	schema := c.schemas[name].Value
	if c.visited[name] {
		return schema
	}
	c.visited[name] = true
	var all, required []string
	for _, field := range definition.Fields.List {
		if field.Tag == nil || len(field.Names) != 1 {
			c.Fatalf("every field of %s must have its own name and JSON tag", typeName)
		}
		property, options, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
		if all = append(all, property); options == "" {
			required = append(required, property)
		}
		if propertySchema := schema.Properties[property]; propertySchema != nil {
			c.checkField(name+"."+property, types.ExprString(field.Type), propertySchema.Value)
		}
	}
	assertSameElements(c.T, "the fields of "+name, all, slices.Collect(maps.Keys(schema.Properties)))
	assertSameElements(c.T, "the required fields of "+name, required, schema.Required)
	return schema
}

var jsonTypes = map[string]string{
	"bool": "boolean", "int": "integer", "int64": "integer", "time.Duration": "integer", "float64": "number", "string": "string",
}

func (c schemaChecker) checkField(fieldPath, goType string, schema *openapi3.Schema) {
	var matches bool
	switch {
	case goType == "time.Time":
		matches = schema.Format == "date-time"
	case goType == "[]byte":
		matches = schema.Format == "byte"
	case jsonTypes[goType] != "":
		matches = schema.Type.Is(jsonTypes[goType])
	case strings.HasPrefix(goType, "[]"):
		if matches = schema.Type.Is("array"); matches {
			c.checkField(fieldPath, goType[len("[]"):], schema.Items.Value)
		}
	case c.constants[goType] != nil:
		matches = schema.Type.Is(jsonTypes[types.ExprString(c.types[goType])])
		var enumValues []string
		for _, value := range schema.Enum {
			enumValues = append(enumValues, value.(string))
		}
		assertSameElements(c.T, "the values of "+fieldPath, c.constants[goType], enumValues)
	default:
		matches = c.checkStruct(strings.TrimPrefix(goType, "*")) == schema
	}
	if !matches {
		c.Errorf("%s has Go type %s, which does not match its schema in openapi.yaml", fieldPath, goType)
	}
}

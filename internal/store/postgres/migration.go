package postgres

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

//go:embed sql
var sqlFiles embed.FS

// A migrationList holds SQL scripts. The one at index i upgrades a schema from
// format version i to i+1, so the length of the list is the current version.
//
// To change the format, add the directory sql/NNNN for the next version. Its files
// run in name order, inside a transaction, with search_path set to the schema.
// Never change what a released migration creates.
//
// Migrations hold tables and data. Each function and row type has its one definition in
// sql/functions, which replaces the stored one in every upgrade. So changing a released
// function needs a new version, whose migration drops the names that are no longer defined.
type migrationList []string

// loadMigrations returns the embedded migrations.
func loadMigrations() (migrations migrationList) {
	for version := 1; ; version++ {
		script := concatSQLFiles(fmt.Sprintf("sql/%04d/*.sql", version))
		if script == "" {
			return migrations
		}
		migrations = append(migrations, script)
	}
}

// concatSQLFiles returns the embedded files that match pattern, in name order.
func concatSQLFiles(pattern string) string {
	names, _ := fs.Glob(sqlFiles, pattern) // the patterns are valid
	texts := make([]string, len(names))
	for i, name := range names {
		text, _ := sqlFiles.ReadFile(name) // embedded, so it cannot fail
		texts[i] = string(text)
	}
	return strings.Join(texts, "\n")
}

// SQL returns the script that creates schema, or upgrades it to the current
// format version. It must run in one transaction.
func SQL(schema string) (string, error) {
	if err := checkSchemaName(schema); err != nil {
		return "", err
	}
	return loadMigrations().buildScript(schema), nil
}

// scriptStep takes a migration's version and its SQL.
const scriptStep = `
IF _stored_version < %[1]d THEN EXECUTE $migration_%[1]d$
%[2]s
UPDATE format SET version = %[1]d;
$migration_%[1]d$; END IF;
`

// functionSettings takes the schema's name, and replaces {{settings}} in a function.
const functionSettings = `
  SET search_path = %q, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off
  SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off`

var definitionPattern = regexp.MustCompile(`(?m)^CREATE (?:FUNCTION|TYPE) (\w+)`)

// buildScript fills in sql/upgrade.sql for schema, which must have passed [checkSchemaName].
// The script reads the stored version itself, so Open and an administrator run the same
// text, on a schema of any version.
func (migrations migrationList) buildScript(schema string) string {
	var steps strings.Builder
	for i, sql := range migrations {
		fmt.Fprintf(&steps, scriptStep, i+1, sql)
	}
	functions := concatSQLFiles("sql/functions/*.sql")
	var names []string
	for _, definition := range definitionPattern.FindAllStringSubmatch(functions, -1) {
		names = append(names, definition[1])
	}
	script := strings.NewReplacer(
		"{{schema}}", schema, "{{version}}", strconv.Itoa(len(migrations)), "{{names}}", strings.Join(names, ", "),
		"{{migrations}}", steps.String(), "{{functions}}", functions,
	).Replace(concatSQLFiles("sql/upgrade.sql"))
	return strings.ReplaceAll(script, " {{settings}}", fmt.Sprintf(functionSettings, schema))
}

package sqlite

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

var errSchemaDamaged = errors.New("the definitions of its tables are damaged")

// checkSchema returns errSchemaDamaged unless db has every column that migrations create. SQLite
// stores the schema as text, which often still parses when it is corrupt.
func checkSchema(db *conn, migrations migrationList) error {
	model, err := connect("", "memory")
	if err != nil {
		return err
	}
	defer func() { _ = model.close() }()
	if err := migrations.migrate(model, 0); err != nil {
		return err
	}
	expected, err := listColumns(model)
	if err != nil {
		return err
	}
	actual, err := listColumns(db)
	if err == nil && slices.ContainsFunc(expected, func(column string) bool { return !slices.Contains(actual, column) }) {
		return errSchemaDamaged
	}
	return err
}

func listColumns(db *conn) (columns []string, err error) {
	var column string
	err = db.forEachRow(`SELECT json_array(t.name, c.cid, c.name, c.type, c.pk, c."notnull", c.dflt_value)
		FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'`, nil, []any{&column}, func() bool {
		columns = append(columns, column)
		return true
	})
	return columns, err
}

const (
	pageSize = 4096

	// pageCountOffset is the offset of the page count in the file header. A count of 0 means the file's
	// size.
	pageCountOffset = 28
)

// copyWithNewFirstPage copies the store in from to the directory to, and replaces page 1, which holds
// the header and the root page numbers. The new page is that of format 1, whatever the store's
// format: its schema fits in one page, and every format keeps those tables at the same root pages.
func copyWithNewFirstPage(from, to string, migrations migrationList) error {
	model, err := createStoreDirectory(filepath.Join(to, "model"))
	if err != nil {
		return err
	}
	db, err := openDatabase(model, Options{NoSync: true}, migrations[:1])
	if err != nil {
		return err
	}
	if err := db.close(); err != nil {
		return err
	}
	page, err := os.ReadFile(filepath.Join(model, databaseFileName))
	if err != nil {
		return err
	}
	clear(page[pageCountOffset:][:4])

	if err := copyFileWithPrefix(nil, filepath.Join(from, walFileName), filepath.Join(to, walFileName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	path := filepath.Join(to, databaseFileName)
	if err := copyFileWithPrefix(page[:pageSize], filepath.Join(from, databaseFileName), path); err != nil {
		return err
	}
	if !pathExists(filepath.Join(to, walFileName)) {
		return nil
	}
	// The WAL may have a page 1 that refers to a damaged page of the schema, and would override the new one.
	if db, err = connect(to, "rw", "writable_schema(1)"); err != nil {
		return err
	}
	_ = db.exec("PRAGMA user_version") // opens the WAL, so that closing checkpoints it
	if err := db.close(); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(page[:pageSize])
	return errors.Join(err, file.Close())
}

// copyFileWithPrefix copies a file, and overwrites the start of the copy with prefix.
func copyFileWithPrefix(prefix []byte, from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); err == nil {
		_, err = target.WriteAt(prefix, 0)
	}
	return errors.Join(err, target.Close())
}

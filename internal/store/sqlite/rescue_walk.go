package sqlite

import (
	"context"
	"encoding/binary"
	"slices"
)

// Rescue parses b-tree pages itself (https://www.sqlite.org/fileformat2.html).
// An SQL cursor stops at the first corrupt page and can only be resumed by key,
// and corrupt keys and child pointers make it return the same rows without
// limit. A scan by page number depends on no key, and is linear in the file size.

// A btreeKind is the page type byte of a b-tree's interior pages.
type btreeKind byte

const (
	indexBtree btreeKind = 0x02 // also a WITHOUT ROWID table
	tableBtree btreeKind = 0x05
	leafFlag             = 0x08

	// maxPageReuse is how often one scan may read an overflow page, and how many
	// times its own size the cells of a b-tree page may total. It exceeds 1 so
	// that a corrupt cell which claims an intact row's bytes does not displace it.
	maxPageReuse = 4
)

// walkBtree scans each readable row of the named b-tree into key and columns, and
// calls visit. See [btreeScan.visitRows] for the parameters. It reports whether
// every page and cell was readable.
func (r *rescue) walkBtree(name string, kind btreeKind, key *int64, columns []any, visit func() error) (complete bool, err error) {
	s := newBtreeScan(r.source, name, kind)
	err = s.visitRows(r.ctx, key, columns, visit)
	return !s.incomplete, err
}

// walkRows is [rescue.walkBtree] for a table whose rows count as progress.
func (r *rescue) walkRows(table string, key *int64, columns []any, visit func() error) (complete bool, err error) {
	return r.walkBtree(table, tableBtree, key, columns, func() error {
		if r.rowCount++; r.rowCount%1000 == 0 {
			r.progress(r.rowCount)
		}
		return visit()
	})
}

// A btreeScan is one traversal of a possibly corrupt b-tree. It reads each page
// at most once as a b-tree page and maxPageReuse times as an overflow page.
type btreeScan struct {
	db            *conn
	kind          btreeKind
	stack         []uint32 // page numbers to visit
	visited       []bool   // by page number
	overflowReads []uint8  // by page number
	pageReads     int
	incomplete    bool // a page or a cell was skipped
}

func newBtreeScan(db *conn, name string, kind btreeKind) *btreeScan {
	// After an error both are 0, and the scan is empty and incomplete.
	// SQLite limits page_count to the size of the file and its log.
	var root, pageCount int64
	_, _ = queryRow(db, `SELECT rootpage FROM sqlite_schema WHERE name = ?`, args{name}, &root)
	_, _ = queryRow(db, `PRAGMA page_count`, nil, &pageCount)
	return &btreeScan{
		db: db, kind: kind, stack: []uint32{uint32(root)},
		visited: make([]bool, pageCount+1), overflowReads: make([]uint8, pageCount+1),
	}
}

// isDataPage reports whether number is in the file, after the schema's page.
func (s *btreeScan) isDataPage(number uint32) bool {
	return number > 1 && int64(number) < int64(len(s.visited))
}

// readPage returns a page's latest committed content, or nil if the read fails.
func (s *btreeScan) readPage(number uint32) (page []byte) {
	s.pageReads++
	_, _ = queryRow(s.db, `SELECT data FROM sqlite_dbpage WHERE pgno = ?`, args{int64(number)}, &page)
	return page
}

// visitRows calls visit for each readable row. Key receives the rowid, and is
// nil for an index. Columns receives the values in storage order; a nil element
// skips its value. An INTEGER PRIMARY KEY column is stored as NULL.
func (s *btreeScan) visitRows(ctx context.Context, key *int64, columns []any, visit func() error) error {
	for len(s.stack) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		page, offsets := s.popPage()
		byteBudget := maxPageReuse * len(page)
		for _, offset := range offsets {
			c, ok := parseCell(page, offset, s.kind, len(columns))
			if ok = ok && len(c.local) <= byteBudget; ok {
				byteBudget -= len(c.local)
				ok = s.scanCell(c, columns)
			}
			if !ok {
				s.incomplete = true
				continue
			}
			if key != nil {
				*key = c.rowID
			}
			if err := visit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// popPage reads the page on top of the stack and pushes its children. It
// returns the page and the distinct offsets of the records in it.
func (s *btreeScan) popPage() (page []byte, offsets []int) {
	number := s.stack[len(s.stack)-1]
	s.stack = s.stack[:len(s.stack)-1]
	if s.isDataPage(number) && !s.visited[number] {
		s.visited[number] = true
		page = s.readPage(number)
	}
	if len(page) == 0 || btreeKind(page[0]&^leafFlag) != s.kind {
		s.incomplete = true
		return nil, nil
	}
	isLeaf, headerSize := page[0]&leafFlag != 0, 12
	if isLeaf {
		headerSize = 8
	}
	cellCount := int(binary.BigEndian.Uint16(page[3:]))
	if cellCount > (len(page)-8)/6 { // a cell and its pointer take at least 6 bytes
		s.incomplete = true
		return nil, nil
	}
	if cellCount == 0 && s.pageReads > 1 { // only the root may be empty
		s.incomplete = true
	}
	var children []uint32
	seen := make([]bool, len(page))
	for i := range cellCount {
		// SQLite ignores the high bits of a cell pointer too.
		offset := int(binary.BigEndian.Uint16(page[headerSize+2*i:])) % len(page)
		if offset < headerSize || offset+4 > len(page) || seen[offset] {
			s.incomplete = true
			continue
		}
		seen[offset] = true
		if !isLeaf {
			children = append(children, binary.BigEndian.Uint32(page[offset:]))
			offset += 4
		}
		if isLeaf || s.kind == indexBtree {
			offsets = append(offsets, offset)
		}
	}
	if !isLeaf {
		children = append(children, binary.BigEndian.Uint32(page[8:]))
		slices.Reverse(children) // so that they are popped in key order
		s.stack = append(s.stack, children...)
	}
	return page, offsets
}

// scanCell reads the overflow pages of c and scans its record into columns. The
// record grows with the pages read, so a corrupt size causes no large allocation.
func (s *btreeScan) scanCell(c cell, columns []any) (ok bool) {
	record := slices.Clip(c.local)
	for number := c.overflowPage; uint64(len(record)) < c.size; {
		if !s.isDataPage(number) || s.overflowReads[number] == maxPageReuse {
			return false
		}
		s.overflowReads[number]++
		page := s.readPage(number)
		if len(page) == 0 {
			return false
		}
		number, record = binary.BigEndian.Uint32(page), append(record, page[4:]...)
	}
	record = record[c.headerSize:]
	for i, dest := range columns {
		serialType := uint64(0) // a missing column is NULL
		if i < len(c.serialTypes) {
			serialType = c.serialTypes[i]
		}
		size := getValueSize(serialType)
		if dest != nil {
			scanValue(dest, decodeValue(serialType, record[:size:size]))
		}
		record = record[size:]
	}
	return true
}

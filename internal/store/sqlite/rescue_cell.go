package sqlite

import (
	"database/sql/driver"
	"encoding/binary"
)

// A cell is a row in a b-tree page, with a record header that matches its size.
type cell struct {
	rowID        int64
	size         uint64 // of the record, including the part in overflow pages
	local        []byte // the part of the record that is in the b-tree page
	overflowPage uint32
	headerSize   uint64
	serialTypes  []uint64
}

// parseCell parses the cell at offset, and up to columnCount of its serial
// types. It fails if the cell exceeds the page or its sizes are inconsistent.
func parseCell(page []byte, offset int, kind btreeKind, columnCount int) (c cell, ok bool) {
	data := page[offset:]
	if c.size, data, ok = readVarint(data); !ok {
		return c, false
	}
	if kind == tableBtree {
		var rowID uint64
		rowID, data, ok = readVarint(data)
		if c.rowID = int64(rowID); !ok || c.rowID < 1 { // Later writes no such key
			return c, false
		}
	}
	localSize := getLocalSize(c.size, uint64(len(page)), kind)
	if localSize > uint64(len(data)) {
		return c, false
	}
	c.local, data = data[:localSize], data[localSize:]
	if localSize < c.size {
		if len(data) < 4 {
			return c, false
		}
		c.overflowPage = binary.BigEndian.Uint32(data)
	}
	ok = c.parseHeader(columnCount)
	return c, ok
}

// parseHeader sets headerSize and serialTypes. No table of the schema has
// enough columns for a record header to extend into an overflow page.
func (c *cell) parseHeader(columnCount int) (ok bool) {
	var header []byte
	c.headerSize, header, ok = readVarint(c.local)
	start := uint64(len(c.local) - len(header))
	if !ok || c.headerSize <= start || c.headerSize > uint64(len(c.local)) {
		return false
	}
	header = c.local[start:c.headerSize]
	remaining := c.size - c.headerSize
	c.serialTypes = make([]uint64, 0, columnCount)
	for len(header) > 0 && len(c.serialTypes) < columnCount {
		var serialType uint64
		if serialType, header, ok = readVarint(header); !ok || getValueSize(serialType) > remaining {
			return false
		}
		remaining -= getValueSize(serialType)
		c.serialTypes = append(c.serialTypes, serialType)
	}
	return remaining == 0 || len(header) > 0
}

// getLocalSize returns how many bytes of a record are stored in its b-tree page.
// Later reserves no bytes per page, so usableSize is the page size.
func getLocalSize(recordSize, usableSize uint64, kind btreeKind) uint64 {
	minLocal, maxLocal := (usableSize-12)*32/255-23, usableSize-35
	if kind == indexBtree {
		maxLocal = (usableSize-12)*64/255 - 23
	}
	if recordSize <= maxLocal {
		return recordSize
	}
	if size := minLocal + (recordSize-minLocal)%(usableSize-4); size <= maxLocal {
		return size
	}
	return minLocal
}

// readVarint decodes SQLite's big-endian varint, whose ninth byte has 8 value bits.
func readVarint(data []byte) (value uint64, rest []byte, ok bool) {
	for i, b := range data {
		if i == 8 {
			return value<<8 | uint64(b), data[i+1:], true
		}
		if value = value<<7 | uint64(b&0x7f); b < 0x80 {
			return value, data[i+1:], true
		}
	}
	return 0, nil, false
}

// getValueSize returns the size in bytes of a value of serialType.
func getValueSize(serialType uint64) uint64 {
	if serialType >= 12 {
		return (serialType - 12) / 2
	}
	return [12]uint64{0, 1, 2, 3, 4, 6, 8, 8}[serialType]
}

// decodeValue returns the value in data. A float, which no column holds, is nil.
func decodeValue(serialType uint64, data []byte) driver.Value {
	switch {
	case serialType >= 12 && serialType%2 == 0:
		return data
	case serialType >= 13:
		return string(data)
	case serialType == 8 || serialType == 9:
		return int64(serialType - 8)
	case serialType >= 1 && serialType <= 6:
		value := int64(int8(data[0]))
		for _, b := range data[1:] {
			value = value<<8 | int64(b)
		}
		return value
	}
	return nil
}

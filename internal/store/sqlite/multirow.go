package sqlite

import (
	"math/bits"
	"strings"
)

// A multiRowStatement has a variant for each power of two from 1 to 128 rows. Multi-row statements are
// much faster, and few variants keep the statement cache small.
type multiRowStatement struct {
	parametersPerRow int
	variants         [8]string
}

// newMultiRowStatement repeats row, which has the parameters, between head and tail.
func newMultiRowStatement(head, row, tail string) *multiRowStatement {
	m := &multiRowStatement{parametersPerRow: strings.Count(row, "?")}
	for i := range m.variants {
		m.variants[i] = head + strings.Repeat(row+",", 1<<i-1) + row + tail
	}
	return m
}

// runInChunks splits values among the largest variants that fit, and calls run for each.
func (m *multiRowStatement) runInChunks(values args, run func(query string, values ...any) error) error {
	for len(values) > 0 {
		version := min(bits.Len(uint(len(values)/m.parametersPerRow)), len(m.variants)) - 1
		n := m.parametersPerRow << version
		if err := run(m.variants[version], values[:n]...); err != nil {
			return err
		}
		values = values[n:]
	}
	return nil
}

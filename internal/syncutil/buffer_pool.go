package syncutil

import (
	"bytes"
	"sync"
)

// maxPooledBufferSize is the largest capacity that the pool retains. It bounds
// the memory that a small request holds through a reused buffer.
const maxPooledBufferSize = 72 << 10

var bufferPool = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// GetBuffer returns an empty buffer with a capacity of at least size bytes.
func GetBuffer(size int) *bytes.Buffer {
	buffer := bufferPool.Get().(*bytes.Buffer)
	if buffer.Cap() < size {
		*buffer = *bytes.NewBuffer(make([]byte, 0, size)) // Grow would double it
	}
	return buffer
}

// PutBuffer returns buffer to the pool. Its bytes must not be used afterwards.
func PutBuffer(buffer *bytes.Buffer) {
	if buffer.Cap() <= maxPooledBufferSize {
		buffer.Reset()
		bufferPool.Put(buffer)
	}
}

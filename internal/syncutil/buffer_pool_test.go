package syncutil

import "testing"

func TestGetBufferReturnsEmptyBufferAndDoesNotReuseLargeOnes(t *testing.T) {
	for _, size := range []int{10, maxPooledBufferSize, maxPooledBufferSize + 1, 10, 1 << 20, 10} {
		buffer := GetBuffer(size)
		if buffer.Len() != 0 || buffer.Cap() < size || buffer.Cap() > max(size, maxPooledBufferSize) {
			t.Errorf("GetBuffer(%d) has length %d and capacity %d", size, buffer.Len(), buffer.Cap())
		}
		buffer.Write(make([]byte, size))
		PutBuffer(buffer)
	}
}

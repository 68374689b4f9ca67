package signature

import (
	"bytes"
	"encoding/base64"
	"testing"
)

func FuzzDecodeSecretReturnsKeyOrError(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0xfb}, minKeySize), "whsec_YQ==")
	f.Fuzz(func(t *testing.T, key []byte, text string) {
		hasValidSize := func(key []byte) bool { return len(key) >= minKeySize && len(key) <= maxKeySize }
		actual, err := decodeSecret(" " + secretPrefix + base64.StdEncoding.EncodeToString(key) + "\r\n")
		if (err == nil) != hasValidSize(key) || err == nil && !bytes.Equal(actual, key) {
			t.Errorf("%x became %x, %v", key, actual, err)
		}
		if actual, err := decodeSecret(text); err == nil && !hasValidSize(actual) {
			t.Errorf("%q gave a key of %d bytes", text, len(actual))
		}
	})
}

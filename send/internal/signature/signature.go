// Package signature signs HTTP requests as Standard Webhooks 1.0.0 specifies.
package signature

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	secretPrefix = "whsec_"
	minKeySize   = 24
	maxKeySize   = 64
)

// NewSecret generates a random secret.
func NewSecret() string {
	var key [32]byte
	_, _ = rand.Read(key[:]) // documented never to fail
	return secretPrefix + base64.StdEncoding.EncodeToString(key[:])
}

// A Signer signs with each of its secrets. The zero value does nothing.
type Signer struct{ keys [][]byte }

// New decodes secrets. An error identifies a secret by its position, never by its value.
func New(secrets []string) (Signer, error) {
	var s Signer
	for i, secret := range secrets {
		key, err := decodeSecret(secret)
		if err != nil {
			return Signer{}, fmt.Errorf("secret number %d is malformed: %w", i+1, err)
		}
		s.keys = append(s.keys, key)
	}
	return s, nil
}

func decodeSecret(secret string) ([]byte, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(secret), secretPrefix)
	if !ok {
		return nil, errors.New("it must start with " + secretPrefix)
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, errors.New("what follows " + secretPrefix + " must be standard base64, with its padding")
	}
	if len(key) < minKeySize || len(key) > maxKeySize {
		return nil, fmt.Errorf("the key has %d bytes, expected %d to %d", len(key), minKeySize, maxKeySize)
	}
	return key, nil
}

// Sign sets Webhook-Id, Webhook-Timestamp and Webhook-Signature for an attempt at time now.
func (s Signer) Sign(header http.Header, id string, now time.Time, body []byte) {
	if len(s.keys) == 0 {
		return
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	signatures := make([]string, len(s.keys))
	for i, key := range s.keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", strings.Join(signatures, " "))
}

package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
)

func (s *tlsSettings) loadCertificate() (*tls.Certificate, error) {
	if s == nil {
		return nil, nil
	}
	if s.CertFile.value == "" || s.KeyFile.value == "" {
		return nil, errors.New("[tls] needs both cert_file and key_file")
	}
	cert, certErr := readPEM("tls.cert_file", s.CertFile)
	key, keyErr := readPEM("tls.key_file", s.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s with %s: %w", s.CertFile.value, s.KeyFile.value, err)
	}
	return &pair, nil
}

// loadClientTLSConfig returns a configuration that trusts only ca_file, or nil (the system's
// roots) if it is unset.
func (s senderSettings) loadClientTLSConfig() (*tls.Config, error) {
	if s.CAFile == nil {
		return nil, nil
	}
	pem, err := readPEM("ca_file", *s.CAFile)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ca_file: %s holds no certificate in PEM format", s.CAFile.value)
	}
	return &tls.Config{RootCAs: authorities, ClientSessionCache: tls.NewLRUClientSessionCache(1)}, nil
}

func readPEM(key string, path expandedString) ([]byte, error) {
	if strings.Contains(path.value, "-----BEGIN") { // the error from opening it would quote the key
		return nil, fmt.Errorf("%s takes the path of a file, and not what the file holds", key)
	}
	pem, err := readTextFile(path.value, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return pem, nil
}

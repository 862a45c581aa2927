package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka/certs"
)

// tlsFiles are paths. Those that are not needed are empty.
type tlsFiles struct {
	ca, cert, key, keyPassword string
}

func (c config) loadTLS() (*tls.Config, error) {
	if c.processTLS != nil {
		return certs.Load(c.processTLS)
	}
	return c.tls.load()
}

func (f tlsFiles) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.ca != "" {
		var err error
		if config.RootCAs, err = certs.ReadAuthorities(f.ca, "", ""); err != nil {
			return nil, fmt.Errorf("%sssl_ca_path: %w", prefix, err)
		}
	}
	if f.cert == "" {
		return config, nil
	}
	cert, err := os.ReadFile(f.cert)
	if err != nil {
		return nil, fmt.Errorf("%sssl_cert_path: %w", prefix, err)
	}
	key, err := f.loadKey()
	if err != nil {
		return nil, fmt.Errorf("%sssl_key_path: %w", prefix, err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%[1]sssl_cert_path and %[1]sssl_key_path: %[2]w", prefix, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// loadKey returns the client's key as PEM, decrypted.
func (f tlsFiles) loadKey() ([]byte, error) {
	text, err := os.ReadFile(f.key)
	if err != nil {
		return nil, err
	}
	var password []byte
	if f.keyPassword != "" {
		if password, err = os.ReadFile(f.keyPassword); err != nil {
			return nil, err
		}
	}
	key, err := certs.DecryptKey(text, strings.TrimRight(string(password), "\r\n"))
	if errors.Is(err, certs.ErrKeyPassword) {
		return nil, fmt.Errorf("cannot decrypt it: %w; check %sssl_key_password_path", err, prefix)
	}
	return key, err
}

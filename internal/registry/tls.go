package registry

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/youmark/pkcs8"
)

// tlsFiles are paths. Those that are not needed are empty.
type tlsFiles struct {
	ca, cert, key, keyPassword string
}

func (f tlsFiles) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.ca != "" {
		var err error
		if config.RootCAs, err = loadAuthorities(f.ca); err != nil {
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

// loadAuthorities reads a PEM file or, as Vertica does, a directory of them.
func loadAuthorities(path string) (*x509.CertPool, error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	pool, found := x509.NewCertPool(), false
	var unreadable error
	for _, file := range files {
		text, err := os.ReadFile(file)
		found, unreadable = pool.AppendCertsFromPEM(text) || found, cmp.Or(unreadable, err)
	}
	if !found {
		return nil, cmp.Or(unreadable, fmt.Errorf("%s holds no PEM certificate", path))
	}
	return pool, nil
}

// loadKey returns the client's key as PEM, decrypted.
func (f tlsFiles) loadKey() ([]byte, error) {
	text, err := os.ReadFile(f.key)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Headers["DEK-Info"] != "" {
			return nil, errors.New("the key is encrypted in OpenSSL's old form; convert it with: openssl pkcs8 -topk8")
		}
		if block.Type == "ENCRYPTED PRIVATE KEY" {
			return f.decrypt(block.Bytes)
		}
	}
	return text, nil
}

func (f tlsFiles) decrypt(encrypted []byte) ([]byte, error) {
	if f.keyPassword == "" {
		return nil, fmt.Errorf("the key is encrypted; give %sssl_key_password_path", prefix)
	}
	password, err := os.ReadFile(f.keyPassword)
	if err != nil {
		return nil, err
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(encrypted, bytes.TrimRight(password, "\r\n"))
	if err != nil {
		return nil, fmt.Errorf("cannot decrypt the key with the password in %s: %w", f.keyPassword, err)
	}
	plain, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}), err
}

// Package certs turns TLS settings into a configuration, from PEM, PKCS#12 and JKS.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// Load reads the files that the settings name. The caller sets the ServerName.
func Load(s conf.Settings) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if err := limitVersions(config, s[conf.TLSVersions]); err != nil {
		return nil, err
	}
	var err error
	if config.RootCAs, err = authorities(s); err != nil {
		return nil, err
	}
	own, err := identity(s)
	if err != nil {
		return nil, err
	}
	if own != nil {
		// Sent even if the server names other authorities, so that its refusal is about this certificate.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
	}
	config.InsecureSkipVerify = s.TrustsAnyone() || s.TrustsAnyHost()
	if s.TrustsAnyHost() && !s.TrustsAnyone() {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func limitVersions(config *tls.Config, list string) error {
	older, newer := strings.Contains(list, "1.2"), strings.Contains(list, "1.3")
	switch {
	case list == "" || older && newer:
	case older:
		config.MaxVersion = tls.VersionTLS12
	case newer:
		config.MinVersion = tls.VersionTLS13
	default:
		return fmt.Errorf("%s must include TLSv1.2 or TLSv1.3", conf.TLSVersions)
	}
	return nil
}

// authorities returns nil for the system's.
func authorities(s conf.Settings) (pool *x509.CertPool, err error) {
	if path := s[conf.CALocation]; path != "" && path != conf.SystemRoots {
		if pool, err = ReadAuthorities(path, s[conf.TrustStorePassword], s[conf.CAAlias]); err != nil {
			return nil, fmt.Errorf("the trust store (%s): %w", conf.CALocation, err)
		}
	}
	if text := s[conf.CAPEM]; text != "" {
		if pool = cmp.Or(pool, x509.NewCertPool()); !pool.AppendCertsFromPEM(unfold(text)) {
			return nil, fmt.Errorf("%s holds no PEM certificate", conf.CAPEM)
		}
	}
	return pool, nil
}

// ReadAuthorities reads a trust store, a PEM file or a directory of PEM files.
// An alias picks one certificate of a JKS store.
func ReadAuthorities(path, password, alias string) (*x509.CertPool, error) {
	pool, found := x509.NewCertPool(), false
	if entries, err := os.ReadDir(path); err == nil {
		var unreadable error
		for _, entry := range entries {
			text, err := readFile(filepath.Join(path, entry.Name()))
			found, unreadable = pool.AppendCertsFromPEM(text) || found, cmp.Or(unreadable, err)
		}
		if !found {
			return nil, cmp.Or(unreadable, fmt.Errorf("%s holds no PEM certificate", path))
		}
		return pool, nil
	}
	file, err := readFile(path)
	if err != nil {
		return nil, err
	}
	text, err := store{file, password, alias}.trusted()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate, and is no PKCS#12 or JKS store with one", path)
	}
	return pool, nil
}

// identity returns nil if the settings give no client certificate.
func identity(s conf.Settings) (*tls.Certificate, error) {
	chain, chainErr := fileOrText(s, conf.CertificateLocation, conf.CertificatePEM)
	key, keyErr := fileOrText(s, conf.KeyLocation, conf.KeyPEM)
	switch path := s[conf.KeyStoreLocation]; {
	case chainErr != nil || keyErr != nil:
		return nil, cmp.Or(chainErr, keyErr)
	case path != "" && (chain != nil || key != nil):
		return nil, fmt.Errorf("give %s, or a PEM certificate and key, but not both", conf.KeyStoreLocation)
	case path != "":
		file, err := readFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", conf.KeyStoreLocation, err)
		}
		if key, err = (store{file, s[conf.KeyStorePassword], s[conf.KeyAlias]}).keyAndChain(s[conf.KeyPassword]); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", conf.KeyStoreLocation, path, err)
		}
		chain = key
	case chain == nil && key == nil:
		return nil, nil
	case chain == nil || key == nil:
		return nil, fmt.Errorf("a client certificate needs both %s and %s, or their .pem forms", conf.CertificateLocation, conf.KeyLocation)
	}
	key, err := DecryptKey(key, s[conf.KeyPassword])
	if errors.Is(err, ErrKeyPassword) {
		return nil, fmt.Errorf("%w; check %s", err, conf.KeyPassword)
	} else if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("the client's certificate and key: %w", err)
	}
	return &pair, nil
}

func fileOrText(s conf.Settings, location, inline string) ([]byte, error) {
	switch {
	case s[inline] != "":
		return unfold(s[inline]), nil
	case s[location] == "":
		return nil, nil
	}
	text, err := readFile(s[location])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return text, nil
}

// readFile keeps a key that was given in place of its path out of the error.
func readFile(path string) ([]byte, error) {
	if strings.Contains(path, "-----") {
		return nil, errors.New("this is PEM text, where a file's path belongs")
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.ReadFile(path)
}

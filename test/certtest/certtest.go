// Package certtest makes certificates for tests, in each form that people keep them in.
package certtest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// Identity is a key with its certificate.
type Identity struct {
	t           testing.TB
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// NewAuthority makes a root.
func NewAuthority(t testing.TB) *Identity {
	t.Helper()
	root := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	return sign(t, root, nil)
}

// Issue makes an identity for a client, or for a server of that name or address.
func (i *Identity) Issue(name string) *Identity {
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}}
	if ip := net.ParseIP(name); ip != nil {
		leaf.DNSNames, leaf.IPAddresses = nil, []net.IP{ip}
	}
	return sign(i.t, leaf, i)
}

func sign(t testing.TB, template *x509.Certificate, issuer *Identity) *Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	made := &Identity{t, key, template}
	made.must(err)
	if issuer == nil {
		issuer = made
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	made.must(err)
	made.certificate, err = x509.ParseCertificate(der)
	made.must(err)
	return made
}

// Server configures a server on 127.0.0.1 that this authority vouches for, and whose clients it must too.
func (i *Identity) Server(clients tls.ClientAuthType) *tls.Config {
	server, pool := i.Issue("127.0.0.1"), x509.NewCertPool()
	pool.AddCert(i.certificate)
	own := tls.Certificate{Certificate: [][]byte{server.certificate.Raw}, PrivateKey: server.key}
	return &tls.Config{Certificates: []tls.Certificate{own}, ClientCAs: pool, ClientAuth: clients}
}

// PEM returns the certificate.
func (i *Identity) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.certificate.Raw}))
}

// KeyPEM returns the key, encrypted unless the password is empty.
func (i *Identity) KeyPEM(password string) string {
	der, err := pkcs8.MarshalPrivateKey(i.key, []byte(password), nil)
	i.must(err)
	if password == "" {
		return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der}))
}

// PKCS12 returns a trust store for an authority, and a key store for any other identity.
func (i *Identity) PKCS12(password string) string {
	store, err := pkcs12.Modern.Encode(i.key, i.certificate, nil, password)
	if i.certificate.IsCA {
		store, err = pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{i.certificate}, password)
	}
	i.must(err)
	return string(store)
}

// JKS returns a store that trusts the authorities and has the others' keys, by alias.
func JKS(t testing.TB, password, keyPassword string, entries map[string]*Identity) string {
	t.Helper()
	store := keystore.New()
	for alias, i := range entries {
		certificate := keystore.Certificate{Type: "X509", Content: i.certificate.Raw}
		if i.certificate.IsCA {
			i.must(store.SetTrustedCertificateEntry(alias, keystore.TrustedCertificateEntry{Certificate: certificate}))
			continue
		}
		key, err := x509.MarshalPKCS8PrivateKey(i.key)
		i.must(err)
		entry := keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: []keystore.Certificate{certificate}}
		i.must(store.SetPrivateKeyEntry(alias, entry, []byte(keyPassword)))
	}
	var file bytes.Buffer
	if err := store.Store(&file, []byte(password)); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

// File returns the path of a file with the given content, which goes with the test.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (i *Identity) must(err error) {
	i.t.Helper()
	if err != nil {
		i.t.Fatal(err)
	}
}

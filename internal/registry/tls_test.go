package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"

	"github.com/vkconf/vkconf/internal/fault"
)

func TestTLS(t *testing.T) {
	plain := fake(t)
	server := httptest.NewUnstartedServer(plain.Handler())
	// In TLS 1.3 the refusal of a client races with its request.
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	writePEM := func(name, kind string, der []byte, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return write(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	own := server.TLS.Certificates[0]
	der, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	key := writePEM("key", "PRIVATE KEY", der, err)
	der, err = pkcs8.MarshalPrivateKey(own.PrivateKey, []byte(secret), nil)
	encrypted := writePEM("encrypted", "ENCRYPTED PRIVATE KEY", der, err)

	// A file that is missing at first is found once it is there.
	cert := filepath.Join(dir, "cert")
	r := open(t, "url", server.URL, "ssl_ca_path", cert, "ssl_cert_path", cert, "ssl_key_path", key)
	expectFault(t, r, 1, fault.Setup, "ssl_ca_path: open")
	writePEM("cert", "CERTIFICATE", own.Certificate[0], nil)
	expectSchema(t, r)

	locked := []string{"url", server.URL, "ssl_ca_path", dir, "ssl_cert_path", cert, "ssl_key_path", encrypted, "ssl_key_password_path"}
	expectSchema(t, open(t, append(locked, write("right", []byte(secret+"\n")))...))
	expectFault(t, open(t, append(locked, write("wrong", []byte("secret")))...), 1, fault.Setup, "cannot decrypt")
	expectFault(t, open(t, append(locked, "")...), 1, fault.Setup, "the key is encrypted")

	expectFault(t, open(t, "url", server.URL), 1, fault.Setup, "check schema_registry_ssl_ca_path")
	expectFault(t, open(t, "url", server.URL, "ssl_ca_path", key), 1, fault.Setup, "holds no PEM certificate")
	expectFault(t, open(t, "url", server.URL, "ssl_ca_path", cert), 1, fault.Setup, "check schema_registry_ssl_cert_path")
	expectFault(t, open(t, "url", strings.Replace(plain.URL(), "http", "https", 1)), 1, fault.Setup, "plain HTTP")
}

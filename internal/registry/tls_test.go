package registry

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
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

	cert := writePEM("cert", "CERTIFICATE", own.Certificate[0], nil)

	// A statement's parser may name files.
	adopt := func(process []map[string]string, pairs ...string) (record.Registry, error) {
		var parser loadspec.Call
		for name, value := range settings(append(pairs, "url", server.URL)...) {
			parser.Params = append(parser.Params, loadspec.Param{Name: name, Value: value})
		}
		registries, err := AdoptFiles(&parser, process)
		if err != nil || len(parser.Params) != 1 {
			return nil, cmp.Or(err, fmt.Errorf("the call still has %v", parser.Params))
		}
		return Opener(registries)(settings("url", server.URL))
	}
	locked := []string{"ssl_ca_path", dir, "ssl_cert_path", cert, "ssl_key_path", encrypted, "ssl_key_password_path"}
	for want, pairs := range map[string][]string{
		"":                         append(locked, write("right", []byte(secret+"\n"))),
		"check ssl.key.password":   append(locked, write("wrong", []byte("secret"))),
		"holds no PEM certificate": {"ssl_ca_path", key},
		"needs both":               {"ssl_cert_path", cert},
	} {
		if r, err := adopt(nil, pairs...); err == nil && want == "" {
			expectSchema(t, r)
		} else if err == nil || want == "" || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pairs, err, want)
		}
	}
	r, err := adopt([]map[string]string{{"schema.registry.url": server.URL, "bearer.auth.token": secret}}, "ssl_ca_path", cert)
	if err != nil || r.(*registry).process["bearer.auth.token"] != secret {
		t.Fatalf("the process's login was not kept: %v", err)
	}
	expectFault(t, r, 1, fault.Config, "check the client's certificate")

	expectFault(t, open(t, "url", server.URL), 1, fault.Config, "check schema.registry.ssl.ca.location")
	expectFault(t, open(t, "url", strings.Replace(plain.URL(), "http", "https", 1)), 1, fault.Config, "plain HTTP")
}

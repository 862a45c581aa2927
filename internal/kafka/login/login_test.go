package login

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"golang.org/x/oauth2"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/test/certtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// firstMessage returns what a login with the settings would send to a broker.
func firstMessage(t *testing.T, given map[string]string) (string, error) {
	t.Helper()
	given[conf.Protocol] = "sasl_plaintext"
	settings, err := conf.Read(given)
	must(t, err)
	l, err := New(settings)
	must(t, err)
	for {
		_, message, err := l.Authenticate(t.Context(), "broker.test:9092")
		if err == nil || !strings.Contains(err.Error(), "has not answered") { // as on a slow machine
			return string(message), err
		}
	}
}

func TestTheClientSecretIsSentRawUnlessAskedOtherwise(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/form" {
			if secret = r.FormValue("client_secret"); secret == "" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}
		fmt.Fprintf(w, `{"access_token": %q}`, secret)
	}))
	defer endpoint.Close()
	for _, c := range []struct{ path, encode, want string }{{"/", "", "a+b/c="}, {"/", "true", "a%2Bb%2Fc%3D"}, {"/form", "", "a+b/c="}} {
		got, err := firstMessage(t, map[string]string{
			conf.Mechanism: conf.OAuth, conf.TokenURL: endpoint.URL + c.path, conf.ClientID: "me", conf.ClientSecret: "a+b/c=", conf.URLEncode: c.encode,
		})
		if err != nil || !strings.Contains(got, "Bearer "+c.want+"\x01") {
			t.Errorf("%v: got %q, %v", c, got, err)
		}
	}
}

func TestATokenIsKeptByItsOwnExpiry(t *testing.T) {
	now := time.Unix(1_000_000, 0)
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 1001000}`)) + ".signature"
	for _, c := range []struct {
		token oauth2.Token
		want  time.Duration
	}{
		{oauth2.Token{AccessToken: jwt}, 800 * time.Second},
		{oauth2.Token{AccessToken: jwt, Expiry: now.Add(time.Hour)}, 800 * time.Second},
		{oauth2.Token{AccessToken: jwt, Expiry: now.Add(10 * time.Second)}, 8 * time.Second},
		{oauth2.Token{AccessToken: "not.a.jwt"}, time.Minute},
	} {
		if got := keepFor(&c.token, now); got != c.want {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}

func TestAWSAssumesARole(t *testing.T) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			r.FormValue("RoleArn")+"-"+r.FormValue("RoleSessionName")+"-"+r.FormValue("ExternalId"))
	}))
	defer sts.Close()
	none := certtest.File(t, "")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none, "AWS_PROFILE": "", "AWS_ENDPOINT_URL_STS": sts.URL,
		"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "test", "AWS_SESSION_TOKEN": "", "AWS_REGION": "eu-west-1",
	} {
		t.Setenv(name, value)
	}
	got, err := firstMessage(t, map[string]string{
		conf.Mechanism: conf.AWS, "sasl.jaas.config": `a.B required awsRoleArn="role" awsRoleSessionName="session" awsRoleExternalId="id";`,
	})
	if err != nil || !strings.Contains(got, "role-session-id/") {
		t.Errorf("got %q, %v", got, err)
	}
}

// serveDNS stands in for the resolver. It knows one name, whose SRV record is a port of localhost.
func serveDNS(t *testing.T, name string, port int) {
	answer := func(conn net.Conn) {
		defer conn.Close()
		var size uint16
		_ = binary.Read(conn, binary.BigEndian, &size)
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		const header = 12
		reply := query[:header+strings.IndexByte(string(query[header:]), 0)+5]
		copy(reply[2:], "\x85\x83\x00\x01\x00\x00\x00\x00\x00\x00") // no such name
		if strings.HasPrefix(strings.ToLower(string(reply[header:])), name+"\x00") {
			reply[3], reply[7] = 0x80, 1
			reply = append(reply, "\xc0\x0c\x00\x21\x00\x01\x00\x00\x00\x00\x00\x11\x00\x00\x00\x00"...)
			reply = append(binary.BigEndian.AppendUint16(reply, uint16(port)), "\x09localhost\x00"...)
		}
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
	system := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = system })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answer(server)
		return client, nil
	}}
}

func TestKDCsAreLookedUpInDNS(t *testing.T) {
	kdc, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer kdc.Close()
	var asked atomic.Bool
	go func() {
		for conn, err := kdc.Accept(); err == nil; conn, err = kdc.Accept() {
			asked.Store(true)
			_ = conn.Close()
		}
	}()
	serveDNS(t, "\x09_kerberos\x04_tcp\x05known\x04test", kdc.Addr().(*net.TCPAddr).Port)
	keys := keytab.New()
	must(t, keys.AddEntry("me", "KNOWN.TEST", "password", time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	file, err := keys.Marshal()
	must(t, err)

	for defaults, found := range map[string]bool{
		"default_realm = KNOWN.TEST": true, "default_realm = OTHER.TEST": false,
		"default_realm = KNOWN.TEST\ndns_lookup_kdc = false": false, "default_realm = KNOWN.TEST\ndns_fallback = no": false,
	} {
		_, err := firstMessage(t, map[string]string{
			conf.KerberosConfig: certtest.File(t, "[libdefaults]\n"+defaults), conf.Principal: "me", conf.Keytab: certtest.File(t, string(file)),
		})
		if asked.Swap(false) != found || (fault.Of(err) == fault.Transient) != found || strings.Contains(fmt.Sprint(err), "no KDC is known") == found {
			t.Errorf("%q: got %v", defaults, err)
		}
	}
}

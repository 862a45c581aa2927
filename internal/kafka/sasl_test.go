package kafka

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/test/certtest"
)

func alice(mechanism, password string) given {
	return given{"security.protocol": "sasl_plaintext", "sasl.mechanisms": mechanism, "sasl.username": "alice", "sasl.password": password}
}

func TestPasswords(t *testing.T) {
	ca := certtest.NewAuthority(t)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		options := []kfake.Opt{kfake.EnableSASL(), kfake.Superuser(mechanism, "alice", `a;b="c"`)}
		must(t, reach(t, newBroker(t, options...), alice(strings.ToLower(mechanism), `a;b="c"`)))
		must(t, reach(t, newBroker(t, append(options, kfake.TLS(ca.Server(tls.NoClientCert)))...), given{
			"security.protocol": "SASL_SSL", "ssl.ca.pem": ca.PEM(), "sasl.mechanism": mechanism,
			"sasl.jaas.config": `a.LoginModule required username='alice' password="a;b=\"c\"";`,
		}))
	}
	expectError(t, reach(t, listen(t, nil), alice("PLAIN", "")), fault.Config, "needs the Kafka setting sasl.password")
}

// standIn is a broker that takes any mechanism, and lets judge answer the login's message.
func standIn(t *testing.T, judge func(message []byte, response *kmsg.SASLAuthenticateResponse)) string {
	t.Helper()
	cluster := newCluster(t, kfake.NumBrokers(1))
	for _, key := range []kmsg.Key{kmsg.SASLHandshake, kmsg.SASLAuthenticate} {
		cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			response := request.ResponseKind()
			if login, ok := request.(*kmsg.SASLAuthenticateRequest); ok {
				judge(login.SASLAuthBytes, response.(*kmsg.SASLAuthenticateResponse))
			}
			return response, nil, true
		})
	}
	return cluster.ListenAddrs()[0]
}

func TestRefusalOutweighsADeadBrokerAndIsNotQuoted(t *testing.T) {
	echoing := standIn(t, func(message []byte, response *kmsg.SASLAuthenticateResponse) {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(string(message))
	})
	expectError(t, reach(t, echoing, alice("PLAIN", canary)), fault.Config, `refused the PLAIN login of user "alice"`)

	settings, err := conf.Read(alice("PLAIN", canary))
	must(t, err)
	client, err := New([]string{listen(t, nil), echoing}, settings)
	must(t, err)
	defer client.Close()
	_, err = client.Metadata(t.Context(), nil)
	expectError(t, err, fault.Config, "refused the PLAIN login")
}

func TestTokenEndpoint(t *testing.T) {
	var status, issued atomic.Int32
	ca := certtest.NewAuthority(t)
	endpoint := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Load()))
		if status.Load() != http.StatusOK {
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, canary)
			return
		}
		issued.Add(1)
		fmt.Fprintf(w, `{"access_token": "for-%s", "expires_in": 3600}`, r.FormValue("scope"))
	}))
	endpoint.TLS, endpoint.Config.ErrorLog = ca.Server(tls.NoClientCert), log.New(io.Discard, "", 0)
	endpoint.StartTLS()
	defer endpoint.Close()
	broker := standIn(t, func(message []byte, response *kmsg.SASLAuthenticateResponse) {
		if string(message) != "n,,\x01auth=Bearer for-kafka\x01logicalCluster=c1\x01\x01" {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
	})
	settings := given{
		"security.protocol": "sasl_plaintext", "sasl.mechanism": "OAUTHBEARER",
		"sasl.oauthbearer.token.endpoint.url": endpoint.URL + "/?key=" + canary, "https.ca.location": certtest.File(t, ca.PEM()),
		"sasl.jaas.config": `a.B required clientId="loader" clientSecret="` + canary + `" scope="kafka" extension_logicalCluster="c1";`,
	}

	status.Store(http.StatusOK)
	if must(t, reach(t, broker, settings)); issued.Load() != 1 {
		t.Errorf("%d tokens were issued, want one for all connections", issued.Load())
	}
	expectError(t, reach(t, broker, settings, given{"sasl.oauthbearer.scope": "mail"}), fault.Config, `refused the OAUTHBEARER login of client "loader"`)
	expectError(t, reach(t, broker, settings, given{"https.ca.location": ""}), fault.Config, "is not trusted", "https.ca.location")
	expectError(t, reach(t, broker, settings, given{conf.TokenURL: "file:///token"}), fault.Config, "must be an https://")
	status.Store(http.StatusUnauthorized)
	expectError(t, reach(t, broker, settings), fault.Config, `OAUTHBEARER login of client "loader"`, "401 Unauthorized, invalid_client")
	status.Store(http.StatusServiceUnavailable)
	expectError(t, reach(t, broker, settings), fault.Transient, "503")
	endpoint.Close()
	expectError(t, reach(t, broker, settings), fault.Transient, "cannot reach the token endpoint")
}

func TestKerberosFilesThatAreWrong(t *testing.T) {
	base := given{"security.protocol": "sasl_plaintext", conf.KerberosConfig: certtest.File(t, "[libdefaults]\ndns_lookup_kdc = false\n")}
	expectOutcomes(t, standIn(t, nil), base, map[string]given{
		"is not a keytab": {conf.Principal: "me@X", conf.Keytab: certtest.File(t, "\x05\x02\x00\x00\x10\x00"+canary)},
		"needs the Kafka setting " + conf.Principal: {conf.Keytab: "any"},
		"is damaged": {conf.TicketCache: certtest.File(t, "")},
		"run kinit":  {conf.TicketCache: "KEYRING:persistent:0"},
	})
}

func TestAWSSignsWithTheProcessCredentials(t *testing.T) {
	none := certtest.File(t, "")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none, "AWS_PROFILE": "",
		"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": canary, "AWS_SESSION_TOKEN": "", "AWS_REGION": "eu-west-1",
	} {
		t.Setenv(name, value)
	}
	broker := standIn(t, func(message []byte, response *kmsg.SASLAuthenticateResponse) {
		var signed map[string]string
		_ = json.Unmarshal(message, &signed)
		scope := signed["x-amz-credential"]
		if !strings.HasPrefix(scope, "AKIDTEST/") || !strings.Contains(scope, "/eu-west-1/kafka-cluster/") || signed["x-amz-signature"] == "" {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		response.SASLAuthBytes = []byte(`{"version": "2020_10_22"}`)
	})
	settings := given{"security.protocol": "sasl_plaintext", "sasl.mechanism": "AWS_MSK_IAM", "sasl.jaas.config": "a.IAMLoginModule required;"}
	must(t, reach(t, broker, settings))
	t.Setenv("AWS_ACCESS_KEY_ID", "OTHER")
	expectError(t, reach(t, broker, settings), fault.Config, "refused the AWS_MSK_IAM login")
}

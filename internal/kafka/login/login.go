// Package login provides the SASL mechanisms. An error is [fault.Transient] if
// the service that issues credentials is out of reach.
package login

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// Login is a mechanism with its credentials. It is safe for concurrent use.
type Login struct {
	sasl.Mechanism
	// Advice says what to check when a broker refuses it.
	Advice string
	// Forget drops any token or ticket in the cache, so that the next try gets a new one.
	Forget func()

	user string
}

// New returns nil if the settings ask for no SASL. It uses no network.
func New(s conf.Settings) (*Login, error) {
	switch s.SASL() {
	case "":
		return nil, nil
	case conf.Kerberos:
		return withKerberos(s)
	case conf.OAuth:
		return withOAuth(s)
	case conf.AWS:
		return withAWS(s), nil
	default:
		return withPassword(s)
	}
}

// String names the mechanism and the user.
func (l *Login) String() string { return fmt.Sprintf("the %s login of %s", l.Name(), l.user) }

func withPassword(s conf.Settings) (*Login, error) {
	if err := need(s, conf.Username, conf.Password); err != nil {
		return nil, err
	}
	l := &Login{user: describe("user", s[conf.Username]), Advice: "check the user name and the password", Forget: func() {}}
	salted := scram.Auth{User: s[conf.Username], Pass: s[conf.Password], IsToken: strings.EqualFold(s[conf.TokenAuth], "true")}
	switch s.SASL() {
	case conf.SCRAM256:
		l.Mechanism = salted.AsSha256Mechanism()
	case conf.SCRAM512:
		l.Mechanism = salted.AsSha512Mechanism()
	default:
		l.Mechanism = plain.Auth{User: s[conf.Username], Pass: s[conf.Password]}.AsMechanism()
	}
	return l, nil
}

// describe stops at an equals sign: after a wrong separator, the password may follow it.
func describe(kind, name string) string {
	if before, _, found := strings.Cut(name, "="); found {
		name = before + "=..."
	}
	return fmt.Sprintf("%s %q", kind, name)
}

func need(s conf.Settings, names ...string) error {
	for _, name := range names {
		if s[name] == "" {
			return fmt.Errorf("SASL %s needs the Kafka setting %s", s.SASL(), name)
		}
	}
	return nil
}

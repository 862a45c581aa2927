package kafkasql

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// udParameters are Vertica's session parameters for TLS, with the settings that they stand for.
var udParameters = map[string]string{
	"kafka_enable_ssl":                    conf.EnableTLS,
	"kafka_ssl_ca":                        conf.CAPEM,
	"kafka_ssl_certificate":               conf.CertificatePEM,
	"kafka_ssl_privatekey_secret":         conf.KeyPEM,
	"kafka_ssl_privatekeypassword_secret": conf.KeyPassword,
}

var errAlterSession = errors.New("write ALTER SESSION SET UDPARAMETER name = 'value', or ALTER SESSION CLEAR UDPARAMETER name")

func isAlterSession(tokens []sqlscan.Token) bool {
	return len(tokens) > 4 && tokens[0].Is("alter") && tokens[1].Is("session") && tokens[3].Is("udparameter")
}

// alterSession keeps the parameters in the session, so that no key reaches the server or its log.
func (s *Session) alterSession(_ context.Context, r *rewrite) error {
	tokens := sqlscan.All(r.sql())
	action, rest := tokens[2], tokens[4:]
	r.tag = "ALTER SESSION"
	if len(rest) > 2 && rest[0].Is("for") { // the library's name
		rest = rest[2:]
	}
	if action.Is("clear") && rest[0].Is("all") {
		clear(s.tls)
		return nil
	}
	for ; rest[0].Kind != sqlscan.End; rest = rest[1:] {
		if rest[0].Is(",") || rest[0].Is(";") {
			continue
		}
		setting, known := udParameters[strings.ToLower(rest[0].Value)]
		switch {
		case rest[0].Kind != sqlscan.Word:
			return errAlterSession
		case !known:
			return params.Unknown("UDPARAMETER", rest[0].Value, slices.Sorted(maps.Keys(udParameters)))
		case action.Is("clear"):
			delete(s.tls, setting)
		case !action.Is("set") || len(rest) < 4 || !rest[1].Is("=") || rest[2].Kind != sqlscan.String && setting != conf.EnableTLS:
			return errAlterSession
		default:
			if err := s.setTLS(setting, rest[2].Value); err != nil {
				return err
			}
			rest = rest[2:]
		}
	}
	return nil
}

// tlsSettings returns none once the script has turned TLS off, which leaves the process's own as they are.
func (s *Session) tlsSettings() map[string]string {
	if s.tls[conf.EnableTLS] == "false" {
		return map[string]string{}
	}
	return maps.Clone(s.tls)
}

func (s *Session) setTLS(setting, value string) error {
	switch {
	case setting != conf.EnableTLS:
		s.tls[setting] = value
	case value == "1" || strings.EqualFold(value, "true"):
		s.tls[setting] = "true"
	case value == "0" || strings.EqualFold(value, "false"):
		s.tls[setting] = "false"
	default:
		return errors.New("kafka_Enable_SSL must be 0 or 1")
	}
	return nil
}

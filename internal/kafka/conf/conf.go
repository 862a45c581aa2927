// Package conf knows the names of Kafka's client settings, both librdkafka's and
// Java's. It does no I/O, and its messages show no value that may be a secret.
package conf

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/vkconf/vkconf/internal/params"
)

// Settings has each setting under one name, so that two sets merge by key.
type Settings map[string]string

// Read gives settings their usual names, and takes sasl.jaas.config apart.
func Read(given map[string]string) (Settings, error) {
	s, spelt := Settings{}, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", ".")
		name = cmp.Or(aliases[name], name)
		value := given[key]
		if !strings.HasSuffix(name, "password") { // spaces at a line's end are invisible
			value = strings.TrimSpace(value)
		}
		if earlier, again := s[name]; again && earlier != value {
			return nil, fmt.Errorf("the Kafka settings %s and %s mean the same, and differ; keep one", shown(spelt[name]), shown(key))
		}
		s[name], spelt[name] = value, key
	}
	if s[jaasConfig] == "" {
		delete(s, jaasConfig)
		return s, nil
	}
	merged, err := readJAAS(jaasTokens(s[jaasConfig]))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", jaasConfig, err)
	}
	delete(s, jaasConfig)
	maps.Copy(merged, s)
	return merged, nil
}

func (s Settings) protocol() string {
	protocol := strings.ToUpper(cmp.Or(s[Protocol], "PLAINTEXT"))
	if s.is(EnableTLS, "true") {
		return strings.Replace(protocol, "PLAINTEXT", "SSL", 1)
	}
	return protocol
}

// TLS reports whether connections are to be encrypted.
func (s Settings) TLS() bool { return strings.HasSuffix(s.protocol(), "SSL") }

// SASL returns the mechanism to log in with, or "" for none.
func (s Settings) SASL() string {
	if !strings.HasPrefix(s.protocol(), "SASL") {
		return ""
	}
	return strings.ToUpper(cmp.Or(s[Mechanism], Kerberos)) // the default of both libraries
}

// TokenTLS returns the TLS settings of the token endpoint, under the names of the brokers'.
func (s Settings) TokenTLS() Settings {
	tls := Settings{}
	for name, value := range s {
		if rest, found := strings.CutPrefix(name, "https."); found {
			tls["ssl."+rest] = value
		}
	}
	return tls
}

// TrustsAnyone reports whether the check of certificates is turned off.
func (s Settings) TrustsAnyone() bool { return s.is(VerifyCertificate, "false") }

// TrustsAnyHost reports whether the check of host names is turned off. Java spells that with an empty value.
func (s Settings) TrustsAnyHost() bool { return s.is(VerifyHost, "", "none") }

func (s Settings) is(name string, values ...string) bool {
	value, given := s[name]
	return given && slices.Contains(values, strings.ToLower(value))
}

// CheckNames refuses an unknown security setting, since ignoring it could weaken security.
func (s Settings) CheckNames() error {
	known := securityNames()
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains(known, name) && IsSecurity(name) {
			message, _, _ := strings.Cut(params.Unknown("Kafka security setting", shown(name), known).Error(), "; choose from")
			return fmt.Errorf("%s (docs/security.md lists them)", message)
		}
		if !slices.Contains(known, name) && securitySetting.MatchString(s[name]) {
			return fmt.Errorf("the value of the Kafka setting %s holds another setting; separate them as a=b;c=d", shown(name))
		}
	}
	return nil
}

// Check refuses wrong names and values. It warns of the settings that have no effect, or weaken TLS.
func (s Settings) Check() (warnings []string, err error) {
	if err := cmp.Or(s.CheckNames(), s.checkValues(), s.checkTuning(), s.checkProtocolIsGiven()); err != nil {
		return nil, err
	}
	inEffect := slices.Concat([]string{Protocol, Bootstrap, EnableTLS, OffsetReset, AllowedHosts, ClientName, Rack}, numberNames, implied, mechanismNames[s.SASL()])
	if s.TLS() {
		inEffect = append(inEffect, TLSNames...)
	}
	mode := Protocol + " is " + s.protocol()
	if s.SASL() != "" {
		inEffect, mode = append(inEffect, Mechanism), mode+" and "+Mechanism+" is "+s.SASL()
	}
	known := securityNames()
	for _, name := range slices.Sorted(maps.Keys(s)) {
		switch {
		case slices.Contains(inEffect, name):
		case slices.Contains(known, name):
			warnings = append(warnings, fmt.Sprintf("the Kafka setting %s has no effect, since %s", name, mode))
		default:
			warnings = append(warnings, fmt.Sprintf("the Kafka setting %s has no effect", shown(name)))
		}
	}
	return append(warnings, s.weaknesses()...), nil
}

func (s Settings) checkValues() error {
	for _, setting := range []struct {
		name    string
		choices []string
	}{
		{Protocol, []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}},
		{Mechanism, slices.Sorted(maps.Keys(mechanismNames))},
		{EnableTLS, []string{"true", "false"}},
		{VerifyCertificate, []string{"true", "false"}},
		{VerifyHost, []string{"https", "none"}},
		{URLEncode, []string{"true", "false"}},
	} {
		value := s[setting.name]
		if value != "" && !slices.ContainsFunc(setting.choices, func(c string) bool { return strings.EqualFold(c, value) }) {
			// Not shown: with a wrong separator, it holds the settings that follow it.
			return fmt.Errorf("the Kafka setting %s must be one of %s", setting.name, strings.Join(setting.choices, ", "))
		}
	}
	if s.SASL() != "" && s[Mechanism] == "" && (s[Username] != "" || s[ClientID] != "") {
		return fmt.Errorf("the Kafka settings name a user, but no %s", Mechanism)
	}
	return nil
}

// checkProtocolIsGiven refuses to fall back on plaintext when other settings show that it is not meant.
func (s Settings) checkProtocolIsGiven() error {
	if s[Protocol] != "" {
		return nil
	}
	const problem = "the Kafka settings have %s, but no " + Protocol + "; set it to %s, or to PLAINTEXT if the cluster is not secured"
	if name := s.firstOf(Mechanism, Username, Password, Principal, Keytab, TicketCache, TokenURL, ClientID, ClientSecret, AWSProfile, AWSRole); name != "" {
		return fmt.Errorf(problem, name, "SASL_SSL")
	}
	if name := s.firstOf(CALocation, CAPEM, CertificateLocation, CertificatePEM, KeyLocation, KeyPEM, KeyStoreLocation); name != "" && !s.TLS() {
		return fmt.Errorf(problem, name, "SSL")
	}
	return nil
}

// firstOf returns the first of the names that has a value, or "".
func (s Settings) firstOf(names ...string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return s[name] != "" }); i >= 0 {
		return names[i]
	}
	return ""
}

func (s Settings) weaknesses() (warnings []string) {
	switch {
	case s.TLS() && s.TrustsAnyone():
		warnings = append(warnings, VerifyCertificate+" is false, so anyone on the network can pose as Kafka")
	case s.TLS() && s.TrustsAnyHost():
		warnings = append(warnings, VerifyHost+" is off, so anyone with a trusted certificate can pose as Kafka")
	}
	if s.SASL() == OAuth && s.TokenTLS().TrustsAnyHost() {
		warnings = append(warnings, forToken(VerifyHost)[0]+" is off, so anyone with a trusted certificate can pose as the token endpoint")
	}
	if s.is(OffsetReset, "none", "error") {
		warnings = append(warnings, "the Kafka setting "+OffsetReset+" has no effect unless it is earliest, latest or by_duration")
	}
	return warnings
}

func securityNames() []string {
	names := slices.Concat([]string{Protocol, EnableTLS, AllowedHosts, Mechanism, jaasConfig}, TLSNames, slices.Sorted(maps.Keys(aliases)))
	for _, mechanism := range slices.Sorted(maps.Keys(mechanismNames)) {
		names = append(names, mechanismNames[mechanism]...)
	}
	return names
}

var securityWord = regexp.MustCompile(`(^|\.)(ssl|tls|sasl|security|https|vkconf)\.`)

// securitySetting finds one that a wrong separator has left inside another's value.
var securitySetting = regexp.MustCompile(`(?i)\b(ssl|sasl|security|vkconf)\.[\w.]+["']?\s*(=|:\s*["'])`)

// IsSecurity reports whether a setting bears on security, or is a misspelling of one that does.
func IsSecurity(name string) bool {
	if slices.Contains(implied, name) || slices.ContainsFunc(ignorable, func(h string) bool { return strings.HasPrefix(name, h) }) {
		return false
	}
	return securityWord.MatchString(name) || len(name) < 100 && slices.ContainsFunc(securityNames(), func(known string) bool {
		return levenshtein.ComputeDistance(name, known) <= 2
	})
}

var settingName = regexp.MustCompile(`^(?i:[a-z]+([._-][a-z][a-z0-9]*)+|acks|debug|retries|partitioner)$`)

// shown hides what does not look like a name: it may be the tail of a password that held a separator.
func shown(name string) string {
	if !settingName.MatchString(name) {
		return "(name not shown)"
	}
	return name
}

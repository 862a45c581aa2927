package conf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// AddStored adds a load spec's settings to the process's. Whoever writes load
// specs may not be meant to know the process's secrets. So a spec can bring a
// login of its own, but can neither borrow one nor change how one is sent.
func (s Settings) AddStored(stored Settings) error {
	lends := s.hasCredential()
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		own, given := s[name]
		switch {
		case !IsSecurity(name):
		case given && (own == stored[name] || (name == Protocol || name == Mechanism) && strings.EqualFold(own, stored[name])):
		case given || lends:
			return refusal("change " + shown(name) + " for a cluster whose security the process sets")
		case slices.Contains(fileNames, name) && stored[name] != "" && (name != CALocation || stored[name] != SystemRoots):
			return refusal("name a file in " + name)
		}
	}
	maps.Copy(s, stored)
	if !lends && s.usesHostLogin() {
		return refusal("choose " + s.SASL() + ", which logs in as the process")
	}
	return nil
}

// LogsIn reports whether a connection would present a credential.
func (s Settings) LogsIn() bool { return s.protocol() != "PLAINTEXT" && s.hasCredential() }

// Renews reports whether the settings may take the place of earlier ones. They
// must be for the same brokers, so that a login for another cluster never goes to these.
func (s Settings) Renews(earlier Settings) bool {
	differs := func(name string) bool { return s[name] != earlier[name] }
	return s.LogsIn() == earlier.LogsIn() && !slices.ContainsFunc([]string{Protocol, EnableTLS, Mechanism, Bootstrap, AllowedHosts}, differs)
}

// NamesLogin reports whether the settings say who logs in with SASL.
func (s Settings) NamesLogin() bool {
	return s.firstOf(Username, Password, Principal, Keytab, TicketCache, ClientID, ClientSecret, AWSProfile, AWSRole) != ""
}

func (s Settings) hasCredential() bool {
	return s.usesHostLogin() || s.firstOf(Password, ClientSecret, KeyPEM, KeyLocation, KeyStoreLocation) != "" ||
		s.TokenTLS().firstOf(KeyPEM, KeyLocation, KeyStoreLocation) != ""
}

// HoldsSecret reports whether any setting is a password or a private key.
func (s Settings) HoldsSecret() bool {
	return s.firstOf(Password, ClientSecret, KeyPEM, KeyPassword, KeyStorePassword) != "" ||
		s.TokenTLS().firstOf(KeyPEM, KeyPassword, KeyStorePassword) != ""
}

func (s Settings) usesHostLogin() bool { return s.SASL() == Kerberos || s.SASL() == AWS }

func refusal(action string) error {
	return fmt.Errorf("a load spec may not %s, nor may a client of the gateway; move its security settings to the process, as with --command-config", action)
}

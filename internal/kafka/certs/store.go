package certs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// store is a trust store or a key store. Its first bytes say of which type,
// since a file named .jks is often PKCS#12. Its methods return PEM.
type store struct {
	file            []byte
	password, alias string
}

func (s store) isJKS() bool { return bytes.HasPrefix(s.file, []byte{0xFE, 0xED, 0xFE, 0xED}) }

// isPKCS12 looks for an ASN.1 sequence that is too long to be text.
func (s store) isPKCS12() bool { return len(s.file) > 1 && s.file[0] == 0x30 && s.file[1] >= 0x80 }

func (s store) trusted() (text []byte, err error) {
	switch {
	case s.isJKS():
		entries, aliases, err := s.openJKS(keystore.KeyStore.IsTrustedCertificateEntry, conf.TrustStorePassword)
		if err != nil {
			return nil, err
		}
		for _, alias := range aliases {
			entry, err := entries.GetTrustedCertificateEntry(alias)
			if err != nil {
				return nil, err
			}
			text = append(text, encode("CERTIFICATE", entry.Certificate.Content)...)
		}
		return text, nil
	case s.isPKCS12():
		certificates, err := pkcs12.DecodeTrustStore(s.file, s.password)
		if err != nil {
			return nil, explainPKCS12(err, conf.TrustStorePassword)
		}
		if s.alias != "" && len(certificates) > 1 { // to trust them all would be more than was asked
			return nil, errors.New("an alias cannot pick among the certificates of a PKCS#12 store; leave it out to trust them all")
		}
		return encodeCertificates(certificates...), nil
	default:
		return s.file, nil
	}
}

func (s store) keyAndChain(keyPassword string) ([]byte, error) {
	switch {
	case s.isJKS():
		entries, aliases, err := s.openJKS(keystore.KeyStore.IsPrivateKeyEntry, conf.KeyStorePassword)
		if err != nil {
			return nil, err
		}
		if len(aliases) != 1 {
			return nil, fmt.Errorf("it holds %d keys %q; %s must pick one", len(aliases), aliases, conf.KeyAlias)
		}
		entry, err := entries.GetPrivateKeyEntry(aliases[0], []byte(cmp.Or(keyPassword, s.password)))
		if err != nil {
			return nil, fmt.Errorf("%w; check %s", ErrKeyPassword, conf.KeyPassword)
		}
		text := encode("PRIVATE KEY", entry.PrivateKey)
		for _, certificate := range entry.CertificateChain {
			text = append(text, encode("CERTIFICATE", certificate.Content)...)
		}
		return text, nil
	case s.isPKCS12():
		key, leaf, chain, err := pkcs12.DecodeChain(s.file, cmp.Or(s.password, keyPassword))
		if err != nil {
			return nil, explainPKCS12(err, conf.KeyStorePassword)
		}
		text, err := encodeKey(key)
		return slices.Concat(text, encodeCertificates(leaf), encodeCertificates(chain...)), err
	default:
		return s.file, nil
	}
}

// openJKS also returns the aliases of the wanted kind, or just the one that was asked for.
func (s store) openJKS(wanted func(keystore.KeyStore, string) bool, passwordName string) (keystore.KeyStore, []string, error) {
	entries := keystore.New(keystore.WithOrderedAliases())
	// The password only guards a closing digest, which Java too leaves unchecked if there is none.
	if err := entries.Load(bytes.NewReader(s.file), []byte(s.password)); err != nil && (s.password != "" || err.Error() != "got invalid digest") {
		return entries, nil, fmt.Errorf("%s is wrong, or the store is damaged", passwordName)
	}
	aliases := slices.DeleteFunc(entries.Aliases(), func(alias string) bool { return !wanted(entries, alias) })
	switch alias := strings.ToLower(s.alias); {
	case alias == "":
		return entries, aliases, nil
	case slices.Contains(aliases, alias):
		return entries, []string{alias}, nil
	default:
		return entries, nil, fmt.Errorf("it has no alias %q of that kind, only %q", s.alias, aliases)
	}
}

func explainPKCS12(err error, passwordName string) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) || errors.Is(err, pkcs12.ErrDecryption) {
		return fmt.Errorf("%s is missing or wrong", passwordName)
	}
	return fmt.Errorf("%w; convert it to PEM, with openssl pkcs12 or openssl x509", err)
}

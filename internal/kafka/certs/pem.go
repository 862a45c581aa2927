package certs

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"regexp"

	"github.com/youmark/pkcs8"
)

// ErrKeyPassword is the error of an encrypted key that cannot be opened.
var ErrKeyPassword = errors.New("the key is encrypted, and its password is missing or wrong")

// DecryptKey returns a PEM key that needs no password.
func DecryptKey(text []byte, password string) ([]byte, error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Headers["DEK-Info"] != "" {
			return nil, errors.New("the key is encrypted in OpenSSL's old form; convert it with: openssl pkcs8 -topk8")
		}
		if block.Type == "ENCRYPTED PRIVATE KEY" {
			key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
			if err != nil {
				return nil, ErrKeyPassword
			}
			return encodeKey(key)
		}
	}
	return text, nil
}

func encodeKey(key crypto.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return encode("PRIVATE KEY", der), err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func encodeCertificates(certificates ...*x509.Certificate) (text []byte) {
	for _, certificate := range certificates {
		text = append(text, encode("CERTIFICATE", certificate.Raw)...)
	}
	return text
}

var pemBoundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

// unfold gives back the line breaks that PEM loses as the value of a Java property.
func unfold(text string) []byte {
	return []byte(pemBoundary.ReplaceAllString(text, "\n$1\n"))
}

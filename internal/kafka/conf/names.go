package conf

import (
	"slices"
	"strings"
)

// The settings that have an effect, under librdkafka's name where it has one.
const (
	Protocol     = "security.protocol"
	Bootstrap    = "bootstrap.servers" // the brokers that may be sent the login
	OffsetReset  = "auto.offset.reset"
	EnableTLS    = "vkconf.enable.ssl" // adds TLS to the protocol, and keeps its SASL
	AllowedHosts = "vkconf.allowed.hosts"

	ClientName     = "client.id"
	Rack           = "client.rack"
	RequestTimeout = "request.timeout.ms"
	ConnectTimeout = "socket.connection.setup.timeout.ms"
	SessionTimeout = "session.timeout.ms"
	FetchMinBytes  = "fetch.min.bytes"
	FetchMaxWait   = "fetch.max.wait.ms"
	FetchWaitMax   = "fetch.wait.max.ms" // librdkafka's name for it

	CALocation          = "ssl.ca.location"
	CAPEM               = "ssl.ca.pem"
	CAAlias             = "ssl.ca.alias"
	TrustStorePassword  = "ssl.truststore.password"
	CertificateLocation = "ssl.certificate.location"
	CertificatePEM      = "ssl.certificate.pem"
	KeyLocation         = "ssl.key.location"
	KeyPEM              = "ssl.key.pem"
	KeyPassword         = "ssl.key.password"
	KeyAlias            = "ssl.key.alias"
	KeyStoreLocation    = "ssl.keystore.location"
	KeyStorePassword    = "ssl.keystore.password"
	VerifyCertificate   = "enable.ssl.certificate.verification"
	VerifyHost          = "ssl.endpoint.identification.algorithm"
	TLSVersions         = "ssl.enabled.protocols"

	Mechanism = "sasl.mechanism"
	Username  = "sasl.username"
	Password  = "sasl.password"
	TokenAuth = "sasl.scram.tokenauth"

	ServiceName    = "sasl.kerberos.service.name"
	Principal      = "sasl.kerberos.principal"
	Keytab         = "sasl.kerberos.keytab"
	TicketCache    = "sasl.kerberos.ticket.cache"
	KerberosConfig = "sasl.kerberos.config"

	TokenURL        = "sasl.oauthbearer.token.endpoint.url"
	ClientID        = "sasl.oauthbearer.client.id"
	ClientSecret    = "sasl.oauthbearer.client.secret"
	Scope           = "sasl.oauthbearer.scope"
	Extensions      = "sasl.oauthbearer.extensions"
	URLEncode       = "sasl.oauthbearer.header.urlencode"
	TokenCALocation = "https.ca.location"

	AWSProfile     = "sasl.aws.profile"
	AWSRole        = "sasl.aws.role.arn"
	AWSRoleSession = "sasl.aws.role.session.name"
	AWSExternalID  = "sasl.aws.role.external.id"
	AWSSTSRegion   = "sasl.aws.sts.region"

	jaasConfig = "sasl.jaas.config"
)

// SystemRoots is librdkafka's value of [CALocation] for the system's own.
const SystemRoots = "probe"

// The values of [Mechanism].
const (
	Plain    = "PLAIN"
	SCRAM256 = "SCRAM-SHA-256"
	SCRAM512 = "SCRAM-SHA-512"
	Kerberos = "GSSAPI"
	OAuth    = "OAUTHBEARER"
	AWS      = "AWS_MSK_IAM"
)

// TLSNames are the settings that TLS reads.
var TLSNames = []string{
	CALocation, CAPEM, CAAlias, TrustStorePassword, CertificateLocation, CertificatePEM, KeyLocation, KeyPEM,
	KeyPassword, KeyAlias, KeyStoreLocation, KeyStorePassword, VerifyCertificate, VerifyHost, TLSVersions,
}

// forToken returns the names that TLS settings have for the token endpoint: https.* in place of ssl.*.
func forToken(names ...string) (renamed []string) {
	for _, name := range names {
		if rest, found := strings.CutPrefix(name, "ssl."); found {
			renamed = append(renamed, "https."+rest)
		}
	}
	return renamed
}

// numberNames are the settings whose value is a whole number.
var numberNames = []string{RequestTimeout, ConnectTimeout, SessionTimeout, FetchMinBytes, FetchMaxWait, FetchWaitMax}

var (
	tlsFileNames = []string{CALocation, CertificateLocation, KeyLocation, KeyStoreLocation}
	// fileNames are the settings that name a file.
	fileNames = slices.Concat(tlsFileNames, forToken(tlsFileNames...), []string{Keytab, TicketCache, KerberosConfig})
)

// mechanismNames are the settings that each mechanism reads.
var mechanismNames = map[string][]string{
	Plain:    {Username, Password},
	SCRAM256: {Username, Password, TokenAuth},
	SCRAM512: {Username, Password, TokenAuth},
	Kerberos: {ServiceName, Principal, Keytab, TicketCache, KerberosConfig},
	OAuth:    append(forToken(TLSNames...), TokenURL, ClientID, ClientSecret, Scope, Extensions, URLEncode),
	AWS:      {AWSProfile, AWSRole, AWSRoleSession, AWSExternalID, AWSSTSRegion},
}

var aliases = map[string]string{
	"ssl.truststore.location":                           CALocation,
	"ssl.truststore.certificates":                       CAPEM,
	"ssl.keystore.certificate.chain":                    CertificatePEM,
	"ssl.keystore.key":                                  KeyPEM,
	"sasl.mechanisms":                                   Mechanism,
	"sasl.oauthbearer.client.credentials.client.id":     ClientID,
	"sasl.oauthbearer.client.credentials.client.secret": ClientSecret,
}

// implied settings choose what is chosen anyway: a store's type shows in its first bytes.
var implied = []string{
	"ssl.truststore.type", "ssl.keystore.type", "sasl.oauthbearer.method",
	"sasl.login.callback.handler.class", "sasl.client.callback.handler.class",
}

// ignorable are the beginnings of the security settings that can be ignored,
// since they tune a library and do not say whom to trust.
var ignorable = []string{
	"ssl.protocol", "ssl.provider", "ssl.cipher.suites", "ssl.curves.list", "ssl.sigalgs.list",
	"ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation", "ssl.ca.certificate.stores",
	"sasl.kerberos.kinit.cmd", "sasl.kerberos.min.time.before.relogin", "sasl.kerberos.ticket.renew.",
	"sasl.login.refresh.", "sasl.login.retry.", "sasl.login.connect.timeout.ms", "sasl.login.read.timeout.ms",
	"sasl.oauthbearer.scope.claim.name", "sasl.oauthbearer.sub.claim.name",
	"security.providers",
}

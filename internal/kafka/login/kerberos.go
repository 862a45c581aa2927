package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/krberror"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// ticketReuse is within the clock skew that brokers allow, so that a ticket's end needs no watching.
const ticketReuse = time.Minute

const defaultConfig = "/etc/krb5.conf"

// kerberos reads its files anew for each ticket, since others renew them.
type kerberos struct {
	config, principal, keytab, cache string
}

func withKerberos(s conf.Settings) (*Login, error) {
	k := kerberos{
		config:    cmp.Or(s[conf.KerberosConfig], os.Getenv("KRB5_CONFIG"), defaultConfig),
		principal: s[conf.Principal],
		keytab:    s[conf.Keytab],
		cache:     strings.TrimPrefix(cmp.Or(s[conf.TicketCache], os.Getenv("KRB5CCNAME"), "/tmp/krb5cc_"+strconv.Itoa(os.Getuid())), "FILE:"),
	}
	user := "the principal in ticket cache " + k.cache
	if k.keytab != "" {
		if err := need(s, conf.Principal); err != nil {
			return nil, err
		}
		user = describe("principal", k.principal)
	}
	tickets := &issued[ticket]{issuer: "the KDC", fetch: k.fetch}
	return &Login{
		Mechanism: gss{cmp.Or(s[conf.ServiceName], "kafka"), tickets}, user: user, Forget: tickets.forget,
		Advice: "check " + conf.ServiceName + ", the broker's host name and the clocks",
	}, nil
}

func (k kerberos) fetch(_ context.Context, service string) (t ticket, keep time.Duration, err error) {
	defer func() {
		if recover() != nil { // gokrb5 reads past the end of a file that is cut short
			err = fmt.Errorf("%s is damaged", cmp.Or(k.keytab, k.cache))
		}
	}()
	session, err := k.open()
	if err != nil {
		return t, 0, err
	}
	defer session.Destroy()
	t.owner = &client.Client{Credentials: session.Credentials}
	if t.Ticket, t.key, err = session.GetServiceTicket(service); err == nil {
		return t, ticketReuse, nil
	}
	// Some of gokrb5's paths keep only the text of the cause.
	if strings.Contains(err.Error(), krberror.NetworkingError) || strings.Contains(err.Error(), "KDC_ERR_SVC_UNAVAILABLE") {
		if realm := session.Credentials.Domain(); lacksKDC(session.Config, realm) {
			return t, 0, fmt.Errorf("no KDC is known for realm %s; name one under [realms] in %s, or in the DNS record _kerberos._tcp.%[1]s with dns_lookup_kdc on", realm, k.config)
		}
		return t, 0, fault.Mark(fault.Transient, fmt.Errorf("cannot reach the KDC: %w", err))
	}
	advice := "check the keytab and the principals"
	if k.keytab == "" {
		advice = "check the broker's principal, or run kinit"
	}
	return t, 0, fmt.Errorf("got no ticket for %s: %w; %s", service, err, advice)
}

// lacksKDC tells a realm that has no KDC from one whose KDC or DNS is down.
func lacksKDC(realms *config.Config, realm string) bool {
	for _, tcp := range []bool{true, false} {
		_, _, err := realms.GetKDCs(realm, tcp)
		if lookUp, ok := errors.AsType[*net.DNSError](err); err == nil || ok && !lookUp.IsNotFound {
			return false
		}
	}
	return true
}

// The switches for finding KDCs in DNS, which is on by default in Java and in MIT Kerberos, and off in gokrb5.
var (
	dnsSwitch   = regexp.MustCompile(`(?im)^\s*dns_lookup_kdc\s*=`)
	fallbackOff = regexp.MustCompile(`(?im)^\s*dns_fallback\s*=\s*(false|no|off|0)\b`)
)

func (k kerberos) readConfig() (*config.Config, error) {
	text, err := os.ReadFile(k.config)
	if err != nil && (k.config != defaultConfig || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	realms, err := config.NewFromString(string(text))
	if _, minor := errors.AsType[config.UnsupportedDirective](err); err != nil && !minor {
		return nil, err
	}
	if !dnsSwitch.Match(text) {
		realms.LibDefaults.DNSLookupKDC = !fallbackOff.Match(text)
	}
	return realms, nil
}

func (k kerberos) open() (*client.Client, error) {
	realms, err := k.readConfig()
	if err != nil {
		return nil, fmt.Errorf("%w; check %s or KRB5_CONFIG", err, conf.KerberosConfig)
	}
	noFAST := client.DisablePAFXFAST(true) // which Active Directory lacks
	if k.keytab == "" {
		cache, err := credentials.LoadCCache(k.cache)
		if err != nil {
			return nil, fmt.Errorf("%w; run kinit with a cache of type FILE, or give %s", err, conf.Keytab)
		}
		session, err := client.NewFromCCache(cache, realms, noFAST)
		if err != nil {
			return nil, fmt.Errorf("%w; run kinit", err)
		}
		return session, nil
	}
	file, err := os.ReadFile(k.keytab)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", conf.Keytab, err)
	}
	keys := keytab.New()
	if keys.Unmarshal(file) != nil { // the error may quote the keys
		return nil, fmt.Errorf("%s is not a keytab, or is damaged", k.keytab)
	}
	name, realm, _ := strings.Cut(k.principal, "@")
	return client.NewWithKeytab(name, cmp.Or(realm, realms.LibDefaults.DefaultRealm), keys, realms, noFAST), nil
}

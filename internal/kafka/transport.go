package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/vkconf/vkconf/internal/kafka/certs"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/kafka/login"
)

const (
	defaultClientID       = "vkconf"
	defaultConnectTimeout = 3 * time.Second
	defaultRequestTimeout = 10 * time.Second
)

// dialer is the one place that says how a connection is made and secured.
type dialer struct {
	// settings are those of the start. Only the credentials change afterwards.
	settings conf.Settings
	// reread, unless nil, reads the settings again.
	reread func() (conf.Settings, error)

	mu      sync.Mutex
	current credentials
	paces   map[string]*pace // by address
}

type credentials struct {
	settings conf.Settings
	login    *login.Login // nil without SASL
}

func newCredentials(settings conf.Settings) (c credentials, err error) {
	if settings.TLS() {
		if _, err := certs.Load(settings); err != nil {
			return c, err
		}
	}
	c.settings = settings
	c.login, err = login.New(settings)
	return c, err
}

func newDialer(settings conf.Settings) (*dialer, error) {
	current, err := newCredentials(settings)
	return &dialer{settings: settings, current: current, paces: map[string]*pace{}}, err
}

// credentials keeps the last good ones while the settings cannot be read, as when a file is being replaced.
func (d *dialer) credentials() credentials {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reread == nil || !d.settings.TLS() && d.settings.SASL() == "" {
		return d.current
	}
	settings, err := d.reread()
	if err != nil || maps.Equal(settings, d.current.settings) || !settings.Renews(d.settings) {
		return d.current
	}
	if renewed, err := newCredentials(settings); err == nil {
		d.current = renewed
	}
	return d.current
}

func (d *dialer) clientID() string { return cmp.Or(d.settings[conf.ClientName], defaultClientID) }

// timeout keeps a setting within the bounds that kgo takes.
func (d *dialer) timeout(name string, otherwise time.Duration) time.Duration {
	return min(max(d.settings.Millis(name, otherwise), 100*time.Millisecond), 15*time.Minute)
}

// requestTimeout is how long a broker has to begin its answer, and again for each part of it.
func (d *dialer) requestTimeout() time.Duration {
	return d.timeout(conf.RequestTimeout, defaultRequestTimeout)
}

// handshakeTimeout covers the dial and all that precedes the first request.
func (d *dialer) handshakeTimeout() time.Duration {
	return max(d.timeout(conf.ConnectTimeout, defaultConnectTimeout), defaultConnectTimeout) + 2*time.Second
}

func (d *dialer) newTransport(burst int) *kafkago.Transport {
	return &kafkago.Transport{
		ClientID:    d.clientID(),
		Dial:        func(ctx context.Context, _, address string) (net.Conn, error) { return d.dial(ctx, address, burst) },
		DialTimeout: d.handshakeTimeout(),
		// The Transport's own metadata cannot be turned off, only made cheap.
		MetadataTopics: []string{},
		MetadataTTL:    5 * time.Minute,
	}
}

func (d *dialer) pace(address string) *pace {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paces[address] == nil {
		d.paces[address] = &pace{interval: firstInterval}
	}
	return d.paces[address]
}

// dial also authenticates: the Transport's own SASL has no deadline, and mistakes any
// broken connection for a wrong password. It is for use within [whenAdmitted].
func (d *dialer) dial(ctx context.Context, address string, burst int) (net.Conn, error) {
	if d.settings.SASL() != "" && !d.pace(address).admit(time.Now(), burst) {
		return nil, errPaced
	}
	current := d.credentials()
	conn, err := d.open(ctx, address, current.settings, d.settings.TLS())
	if err != nil {
		return nil, err
	}
	if current.login != nil {
		if err := d.logIn(ctx, conn, address, current.login); err != nil {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// open connects, and sends no credential but the client's certificate.
func (d *dialer) open(ctx context.Context, address string, settings conf.Settings, encrypted bool) (*checkedConn, error) {
	host, _, _ := net.SplitHostPort(address)
	if allowed := splitList(d.settings[conf.AllowedHosts]); len(allowed) > 0 && !matchesAny(allowed, address) {
		return nil, explained(fmt.Errorf("it is not among the %s", conf.AllowedHosts))
	}
	conn, err := (&net.Dialer{Timeout: d.timeout(conf.ConnectTimeout, defaultConnectTimeout)}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if !encrypted {
		return &checkedConn{Conn: conn}, nil
	}
	config, err := certs.Load(settings) // each time, so that renewed certificates need no restart
	if err != nil {
		_ = conn.Close()
		return nil, explained(err)
	}
	config.ServerName = host
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, explainTLS(err)
	}
	return &checkedConn{Conn: secured}, nil
}

package pg

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	defaultConnectTimeout = 10 * time.Second
	// cancelTimeout is how long the server has to act on a cancel request
	// before the connection is closed.
	cancelTimeout = 2 * time.Second
)

// Options say how to reach the database. What they leave open comes from the
// PG* variables and .pgpass.
type Options struct {
	// Environment is DATABASE_URL. It counts only if no address names a server.
	Environment string
	// Addresses are in rising order of precedence.
	Addresses []Address
	// Reread, if set, gives the Addresses as they are now, for the login of a pool's new connections.
	Reread func() ([]Address, error)
	// Password, if set, is called for the password of each new connection.
	Password func(context.Context) (string, error)
	// VerifyTLS demands TLS, with a certificate that is trusted and names the host.
	VerifyTLS bool
	// Warn is called for each option that has no effect.
	Warn func(message string)
}

// Connect opens one connection, with the server's own DateStyle.
func Connect(ctx context.Context, options Options) (*pgx.Conn, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	if err := options.fetchPassword(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config.ConnConfig)
}

// NewPool returns a pool, which connects when it is first used.
func NewPool(ctx context.Context, options Options, size int32) (*pgxpool.Pool, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	config.MaxConns = size
	config.BeforeConnect = func(ctx context.Context, config *pgx.ConnConfig) error {
		options.renewLogin(config)
		return options.fetchPassword(ctx, config)
	}
	config.AfterConnect = UseISODates
	return pgxpool.NewWithConfig(ctx, config)
}

// renewLogin reads the password, .pgpass and the certificates again, since they may have been
// replaced. The first ones stand if that fails, or if the login is now for another server.
func (o Options) renewLogin(config *pgx.ConnConfig) {
	o.Warn = func(string) {}
	if o.Reread != nil {
		addresses, err := o.Reread()
		if err != nil {
			return
		}
		o.Addresses = addresses
	}
	pool, err := o.config()
	if err != nil {
		return
	}
	if now := pool.ConnConfig; now.Host == config.Host && now.Port == config.Port && now.Database == config.Database {
		config.User, config.Password, config.TLSConfig, config.Fallbacks = now.User, now.Password, now.TLSConfig, now.Fallbacks
	}
}

func (o Options) fetchPassword(ctx context.Context, config *pgx.ConnConfig) (err error) {
	if o.Password != nil {
		config.Password, err = o.Password(ctx)
	}
	return err
}

func (o Options) config() (*pgxpool.Config, error) {
	given, err := o.connString()
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.ParseConfig(given.String())
	if err != nil {
		return nil, withoutSecrets(err)
	}
	if hasSeveralHosts(&pool.ConnConfig.Config) && !given.has("target_session_attrs") && pool.ConnConfig.ValidateConnect == nil {
		pool.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	config := pool.ConnConfig
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // a prepared statement would not survive a transaction pooler
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, defaultConnectTimeout)
	if !given.has("sslmode") && os.Getenv("PGSSLMODE") == "" {
		withholdCleartext(&config.Config)
	}
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: cancelTimeout}
	}
	parameters := config.RuntimeParams
	parameters["application_name"] = cmp.Or(parameters["application_name"], parameters["fallback_application_name"], "vkconf")
	delete(parameters, "fallback_application_name")
	maps.DeleteFunc(parameters, func(name, _ string) bool { return strings.EqualFold(name, "client_encoding") })
	parameters["client_encoding"] = "UTF8"
	return pool, o.takeClientOptions(&config.Config)
}

func hasSeveralHosts(config *pgconn.Config) bool {
	return slices.ContainsFunc(config.Fallbacks, func(other *pgconn.FallbackConfig) bool {
		return other.Host != config.Host || other.Port != config.Port
	})
}

// withoutSecrets leaves out the connection string, which pgx cannot always mask.
// Only its wording tells a syntax error from a wrong value.
func withoutSecrets(err error) error {
	unparsed, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return err
	}
	unparsed.ConnString = ""
	reason := strings.TrimPrefix(unparsed.Error(), "cannot parse ``: ")
	if strings.HasPrefix(reason, "failed to parse as") {
		return errBadURL // the rest may quote part of the password
	}
	return fmt.Errorf("the database's connection settings are wrong: %s", reason)
}

// takeClientOptions deals with the options of libpq that pgx does not know, and
// would send to the server as settings.
func (o Options) takeClientOptions(config *pgconn.Config) error {
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}
	for _, name := range slices.Sorted(maps.Keys(config.RuntimeParams)) {
		var err error
		switch value := config.RuntimeParams[name]; name {
		case "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count":
			err = setKeepAlive(&keepAlive, name, value)
		case "ssl_min_protocol_version", "ssl_max_protocol_version":
			err = limitTLS(config, name, value)
		case "gssencmode", "requiressl", "sslcrl", "sslcrldir", "requirepeer", "hostaddr", "replication":
			if !slices.Contains([]string{"", "0", "disable", "prefer"}, value) {
				err = errors.New("is not supported; remove it")
			}
		case "tcp_user_timeout", "load_balance_hosts", "sslcompression", "sslkeylogfile", "gsslib", "gssdelegation":
			o.Warn(fmt.Sprintf("the database option %s has no effect", name))
		default:
			continue
		}
		if err != nil {
			return fmt.Errorf("the database option %s %w", name, err)
		}
		delete(config.RuntimeParams, name)
	}
	// A negative KeepAlive leaves it to KeepAliveConfig alone.
	config.DialFunc = (&net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: keepAlive}).DialContext
	return nil
}

func setKeepAlive(keepAlive *net.KeepAliveConfig, name, value string) error {
	number, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return errors.New("must be a whole number")
	}
	switch name {
	case "keepalives":
		keepAlive.Enable = number != 0
	case "keepalives_idle":
		keepAlive.Idle = time.Duration(number) * time.Second
	case "keepalives_interval":
		keepAlive.Interval = time.Duration(number) * time.Second
	default:
		keepAlive.Count = int(number)
	}
	return nil
}

func limitTLS(config *pgconn.Config, name, value string) error {
	version, known := map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}[strings.ToLower(value)]
	if !known {
		return errors.New("must be TLSv1.2 or TLSv1.3")
	}
	for _, host := range append([]*pgconn.FallbackConfig{{TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
		switch {
		case host.TLSConfig == nil:
		case name == "ssl_min_protocol_version":
			host.TLSConfig.MinVersion = version
		default:
			host.TLSConfig.MaxVersion = version
		}
	}
	return nil
}

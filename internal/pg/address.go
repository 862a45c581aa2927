package pg

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Address holds the connection settings from one place, such as the command line.
// Empty fields are unset.
type Address struct {
	// URL is postgres://..., or libpq's keyword=value pairs. The fields below override it.
	URL                  string
	Host, Port, Database string
	User, Password       string
	// JDBCURL replaces Host and Port, as it does in Vertica.
	JDBCURL string
	// JDBCOptions are written k=v&k2=v2.
	JDBCOptions string
}

var errBadURL = errors.New("the database URL is not valid: write postgres://user:password@host:port/database, " +
	"with any / ? or % in the password written as %2F %3F %25")

// connString merges the addresses.
func (o Options) connString() (*connString, error) {
	var addresses []Address
	if !slices.ContainsFunc(o.Addresses, func(a Address) bool { return a.URL+a.JDBCURL+a.Host != "" }) {
		addresses = []Address{{URL: o.Environment}}
	}
	for _, address := range o.Addresses {
		if address.URL+address.JDBCURL != "" { // a URL is a whole address, but may lack the login
			for i, lower := range addresses {
				addresses[i] = Address{User: lower.User, Password: lower.Password}
			}
		}
		addresses = append(addresses, address)
	}
	out := &connString{warn: o.Warn}
	for _, address := range addresses {
		if err := out.addAddress(address); err != nil {
			return nil, err
		}
	}
	if o.VerifyTLS {
		out.add("sslmode", "verify-full")
	}
	return out, nil
}

// connString builds the text that pgx parses: a URL's hosts and database, if
// there is a URL, and a list of settings in which the last of a name wins.
type connString struct {
	location        string // host:port,host:port/database
	isURL           bool
	query, keywords string // the same settings, in each of libpq's two forms
	warn            func(string)
}

func (c *connString) String() string {
	if c.isURL {
		return "postgres://" + c.location + "?" + strings.TrimPrefix(c.query, "&")
	}
	return c.keywords
}

func (c *connString) has(name string) bool {
	return regexp.MustCompile(`(^|\s)` + name + `\s*=`).MatchString(c.keywords)
}

var keywordEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func (c *connString) add(name, value string) {
	if value != "" {
		c.keywords += fmt.Sprintf(" %s='%s'", name, keywordEscapes.Replace(value))
		c.query += "&" + name + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	}
}

func (c *connString) addAddress(a Address) error {
	switch {
	case a.URL != "" && a.JDBCURL != "":
		return errors.New("give --db-url or --jdbc-url, not both")
	case a.JDBCURL != "" && a.JDBCOptions != "":
		return errors.New("--jdbc-opt is not allowed with --jdbc-url; put the options in the URL, after a ?")
	}
	if err := c.addURL(a.URL); err != nil {
		return err
	}
	if a.JDBCURL == "" {
		c.add("host", a.Host)
		c.add("port", a.Port)
	} else if err := c.addURL(a.JDBCURL); err != nil {
		return err
	}
	c.add("dbname", a.Database)
	c.add("user", a.User)
	c.add("password", a.Password)
	return eachOption(a.JDBCOptions, c.addJDBCOption)
}

var (
	scheme  = regexp.MustCompile(`^(?i:postgres|postgresql|jdbc:postgresql|jdbc:vertica):`)
	keyword = regexp.MustCompile(`^[\w.]+$`)
	pairs   = regexp.MustCompile(`^\s*(\w+\s*=|$)`)
)

// addURL leaves the hosts and the database to pgx. It takes the login itself, since pgx
// ends a password at its first @, and would show the rest in an error as a host name.
func (c *connString) addURL(text string) error {
	if pairs.MatchString(text) {
		c.keywords += " " + text
		return nil
	}
	text = strings.TrimSpace(text)
	prefix := scheme.FindString(text)
	rest, query, _ := strings.Cut(text[len(prefix):], "?")
	var authority string
	if after, found := strings.CutPrefix(rest, "//"); found {
		authority, rest, _ = strings.Cut(after, "/")
	}
	at := strings.LastIndexByte(authority, '@')
	user, password, _ := strings.Cut(authority[:max(0, at)], ":")
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	if prefix == "" || userErr != nil || passwordErr != nil || strings.Contains(rest, "@") {
		return errBadURL
	}
	c.add("user", user)
	c.add("password", password)
	c.isURL, c.location = true, authority[at+1:]+"/"+strings.ReplaceAll(strings.TrimPrefix(rest, "/"), " ", "%20")
	if strings.HasPrefix(strings.ToLower(prefix), "jdbc:") {
		return eachOption(query, c.addJDBCOption)
	}
	return eachOption(query, func(name, value string) error { c.add(name, value); return nil })
}

func eachOption(query string, add func(name, value string) error) error {
	for option := range strings.SplitSeq(query, "&") {
		if option == "" {
			continue
		}
		name, escaped, found := strings.Cut(option, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil || !keyword.MatchString(name) {
			return errors.New("the database's options are not valid: write name=value&name=value, with any & or % in a value written as %26 %25")
		}
		if err := add(name, value); err != nil {
			return err
		}
	}
	return nil
}

var securityOption = regexp.MustCompile(`ssl|tls|store|kerberos|gss|jaas|auth|verif`)

// addJDBCOption takes an option of PostgreSQL's driver or of Vertica's.
func (c *connString) addJDBCOption(name, value string) error {
	switch lower := strings.ToLower(name); lower {
	case "user", "password", "options", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslnegotiation":
		c.add(lower, value)
	case "sslmode", "tlsmode":
		c.add("sslmode", strings.ToLower(value))
	case "ssl":
		if !strings.EqualFold(value, "false") && !c.has("sslmode") {
			c.add("sslmode", "verify-full")
		}
	case "channelbinding":
		c.add("channel_binding", value)
	case "applicationname", "label":
		c.add("application_name", value)
	case "currentschema", "searchpath":
		c.add("search_path", value)
	case "connecttimeout", "logintimeout":
		c.add("connect_timeout", value)
	default:
		if securityOption.MatchString(lower) {
			return fmt.Errorf("the JDBC option %s is not supported; set up TLS with sslmode, sslrootcert, sslcert and sslkey", name)
		}
		c.warn(fmt.Sprintf("the JDBC option %s has no effect", name))
	}
	return nil
}

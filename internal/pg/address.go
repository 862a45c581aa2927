package pg

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Address is what one place, such as the command line, says of the database.
// An empty field says nothing.
type Address struct {
	// URL is postgres://..., or libpq's keyword=value pairs. The fields below change it.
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

// keywords joins the addresses into libpq's keyword=value form, in which the last of a name wins.
func (o Options) keywords() (string, error) {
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
	out := keywordList{warn: o.Warn}
	for _, address := range addresses {
		if err := out.addAddress(address); err != nil {
			return "", err
		}
	}
	if o.VerifyTLS {
		out.add("sslmode", "verify-full")
	}
	return out.String(), nil
}

func mentions(keywords, name string) bool {
	return regexp.MustCompile(`(^|\s)` + name + `\s*=`).MatchString(keywords)
}

type keywordList struct {
	strings.Builder
	warn func(string)
}

var keywordEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func (k *keywordList) add(name, value string) {
	if value != "" {
		fmt.Fprintf(k, " %s='%s'", name, keywordEscapes.Replace(value))
	}
}

func (k *keywordList) addAddress(a Address) error {
	switch {
	case a.URL != "" && a.JDBCURL != "":
		return errors.New("give --db-url or --jdbc-url, not both")
	case a.JDBCURL != "" && a.JDBCOptions != "":
		return errors.New("--jdbc-opt is not allowed with --jdbc-url; put the options in the URL, after a ?")
	}
	if err := k.addURL(a.URL); err != nil {
		return err
	}
	if a.JDBCURL == "" {
		k.add("host", a.Host)
		k.add("port", a.Port)
	} else if err := k.addURL(a.JDBCURL); err != nil {
		return err
	}
	k.add("dbname", a.Database)
	k.add("user", a.User)
	k.add("password", a.Password)
	return eachOption(a.JDBCOptions, k.addJDBCOption)
}

// net/url does not take a list of hosts.
var (
	urlParts  = regexp.MustCompile(`^(?i:postgres|postgresql|jdbc:postgresql|jdbc:vertica):(?://(?:([^/?:]*)(?::([^/?]*))?@)?([^/?]*))?/?([^?@]*)(?:\?(.*))?$`)
	hostParts = regexp.MustCompile(`^(?:\[(.*)\]|([^:]*))(?::(\d*))?$`)
	keyword   = regexp.MustCompile(`^[\w.]+$`)
	pairs     = regexp.MustCompile(`^\s*(\w+\s*=|$)`)
)

func (k *keywordList) addURL(text string) error {
	if pairs.MatchString(text) {
		k.WriteString(" " + text)
		return nil
	}
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return errBadURL
	}
	var hosts, ports []string
	for address := range strings.SplitSeq(parts[3], ",") {
		host := hostParts.FindStringSubmatch(address)
		if host == nil {
			return errBadURL
		}
		hosts, ports = append(hosts, host[1]+host[2]), append(ports, host[3])
	}
	for name, escaped := range map[string]string{
		"user": parts[1], "password": parts[2], "host": strings.Join(hosts, ","), "port": strings.Join(ports, ","), "dbname": parts[4],
	} {
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return errBadURL
		}
		k.add(name, value)
	}
	if strings.HasPrefix(strings.ToLower(parts[0]), "jdbc:") {
		return eachOption(parts[5], k.addJDBCOption)
	}
	return eachOption(parts[5], k.addOption)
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

func (k *keywordList) addOption(name, value string) error {
	if name == "ssl" && value == "true" { // as libpq reads it
		name, value = "sslmode", "require"
	}
	k.add(name, value)
	return nil
}

var securityOption = regexp.MustCompile(`ssl|tls|store|kerberos|gss|jaas|auth|verif`)

// addJDBCOption takes an option of PostgreSQL's driver or of Vertica's.
func (k *keywordList) addJDBCOption(name, value string) error {
	switch lower := strings.ToLower(name); lower {
	case "user", "password", "options", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslnegotiation":
		k.add(lower, value)
	case "sslmode", "tlsmode":
		k.add("sslmode", strings.ToLower(value))
	case "ssl":
		if !strings.EqualFold(value, "false") && !mentions(k.String(), "sslmode") {
			k.add("sslmode", "verify-full")
		}
	case "channelbinding":
		k.add("channel_binding", value)
	case "applicationname", "label":
		k.add("application_name", value)
	case "currentschema", "searchpath":
		k.add("search_path", value)
	case "connecttimeout", "logintimeout":
		k.add("connect_timeout", value)
	default:
		if securityOption.MatchString(lower) {
			return fmt.Errorf("the JDBC option %s is not supported; set up TLS with sslmode, sslrootcert, sslcert and sslkey", name)
		}
		k.warn(fmt.Sprintf("the JDBC option %s has no effect", name))
	}
	return nil
}

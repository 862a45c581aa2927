package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	prefix         = "schema_registry_"
	defaultTimeout = 10 * time.Second
	latest         = -1
)

// config is the checked settings.
type config struct {
	addresses             []*url.URL
	user, password, token string
	timeout               time.Duration
	pinned                version           // has no subject if none is fixed
	headers               map[string]string // sent with every request
	process               map[string]string // the process's settings for these addresses, or nil
}

// version names one schema by its subject.
type version struct {
	subject string
	number  int
}

func (v version) String() string {
	if v.number == latest {
		return fmt.Sprintf("the latest version of subject %q", v.subject)
	}
	return fmt.Sprintf("version %d of subject %q", v.number, v.subject)
}

func readConfig(settings map[string]string) (config, error) {
	get := func(name string) string { return settings[prefix+name] }
	c := config{user: get("user"), password: get("password"), token: get("token")}
	subject, number := get("subject"), get("version")
	for i, text := range splitAddresses(get("url")) {
		address, ok := parseAddress(text)
		if !ok { // the text is not shown, since it may hold a password
			return c, fmt.Errorf("%surl: address %d is not of the form http[s]://[user:password@]host[:port][/path]; "+
				"percent-encode any / ? # or %% in a password", prefix, i+1)
		}
		if parts := wholeForm.FindStringSubmatch(address.Path); parts != nil {
			if cmp.Or(subject, parts[2]) != parts[2] || cmp.Or(number, parts[3]) != parts[3] {
				return c, fmt.Errorf("%surl names another subject or version than the other settings do", prefix)
			}
			address.Path, address.RawPath, subject, number = parts[1], "", parts[2], parts[3]
		}
		c.addresses = append(c.addresses, address)
	}
	var err error
	if c.pinned, err = readVersion(subject, number); err != nil {
		return c, err
	}
	if c.timeout, err = readTimeout(get("timeout")); err != nil {
		return c, err
	}
	switch {
	case c.token != "" && c.user != "":
		return c, fmt.Errorf("give %[1]stoken or %[1]suser, not both", prefix)
	case c.password != "" && c.user == "":
		return c, fmt.Errorf("%[1]spassword needs %[1]suser", prefix)
	case strings.ContainsFunc(c.token, unicode.IsControl):
		return c, fmt.Errorf("%stoken holds a line break or another control character", prefix)
	}
	return c, cmp.Or(refuseFiles(settings), checkSchemes(prefix+"url", get("url"), c.user != "" || c.token != "", false))
}

// wholeForm is the old way to fix a schema: the URL of one version of a subject.
var wholeForm = regexp.MustCompile(`^(.*?)/subjects/(.+)/versions/([^/]+)(?:/schema)?/?$`)

// splitAddresses splits at commas, but for those in a password.
func splitAddresses(list string) []string {
	var addresses []string
	for part := range strings.SplitSeq(strings.TrimRight(list, ", "), ",") {
		if last := len(addresses) - 1; last >= 0 && strings.Contains(list, "@") && !strings.Contains(part, "://") {
			addresses[last] += "," + part
		} else {
			addresses = append(addresses, part)
		}
	}
	return addresses
}

func parseAddress(text string) (*url.URL, bool) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	return address, err == nil && (address.Scheme == "http" || address.Scheme == "https") &&
		address.Hostname() != "" && !strings.Contains(address.Host, ",") &&
		!strings.Contains(address.EscapedPath(), "@") && !strings.ContainsAny(text, "?#")
}

func readVersion(subject, number string) (version, error) {
	n, err := strconv.ParseInt(number, 10, 32)
	switch {
	case (subject == "") != (number == ""):
		return version{}, errors.New(prefix + "subject and " + prefix + "version go together; " +
			"with neither, each message is read by its own schema id")
	case subject == "" || strings.EqualFold(number, "latest"):
		return version{subject, latest}, nil
	case err != nil || n < 1:
		return version{}, fmt.Errorf("%sversion must be a number from 1, or 'latest', not %q", prefix, number)
	default:
		return version{subject, int(n)}, nil
	}
}

func readTimeout(text string) (time.Duration, error) {
	if text == "" {
		return defaultTimeout, nil
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, fmt.Errorf("%stimeout must be a time such as '10s' or '500ms', not %q", prefix, text)
	}
	return timeout, nil
}

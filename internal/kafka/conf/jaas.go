package conf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// jaasOptions are the settings that the options of Java's login modules stand
// for. Those with an empty name only steer the module itself.
var jaasOptions = map[string]string{
	"username": Username, "password": Password, "tokenauth": TokenAuth,
	"principal": Principal, "keytab": Keytab, "ticketcache": TicketCache, "servicename": ServiceName,
	"clientid": ClientID, "clientsecret": ClientSecret, "scope": Scope, "ssl.truststore.location": TokenCALocation,
	"awsprofilename": AWSProfile,
	"usekeytab":      "", "useticketcache": "", "storekey": "", "donotprompt": "", "renewtgt": "", "renewticket": "",
	"refreshkrb5config": "", "isinitiator": "", "client": "", "debug": "", "awsdebugcreds": "", "ssl.truststore.type": "", "ssl.protocol": "",
}

var (
	jaasModule = regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s+([\w.-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';]+)`)
	jaasEscape = regexp.MustCompile(`\\(.)`)

	errJAAS = errors.New(`write it as: some.LoginModule required name="value" name="value";`)
)

// readJAAS reads one login module's entry. The module's class is not looked at: sasl.mechanism chooses.
func readJAAS(text string) (Settings, error) {
	module := jaasModule.FindString(text)
	if module == "" {
		return nil, errJAAS
	}
	var options [][]string
	for text = text[len(module):]; strings.Trim(text, "; \t\r\n") != ""; {
		option := jaasOption.FindStringSubmatch(text)
		if option == nil {
			return nil, errJAAS
		}
		options, text = append(options, option), text[len(option[0]):]
	}

	s, keytabOff := Settings{}, false
	for i, option := range options {
		key, value := strings.ToLower(option[1]), option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		name, known := jaasOptions[key]
		switch extension, isExtension := strings.CutPrefix(option[1], "extension_"); {
		case isExtension:
			s[Extensions] = strings.TrimPrefix(s[Extensions]+","+extension+"="+value, ",")
		case !known:
			return nil, fmt.Errorf("its option number %d is not supported (docs/security.md lists them)", i+1)
		case name != "":
			s[name] = value
		case key == "usekeytab":
			keytabOff = strings.EqualFold(value, "false")
		}
	}
	if keytabOff {
		delete(s, Keytab)
	}
	return s, nil
}

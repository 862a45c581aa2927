package conf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// jaasOptions are the settings that the options of Java's login modules stand for.
var jaasOptions = map[string]string{
	"username": Username, "password": Password, "tokenauth": TokenAuth,
	"principal": Principal, "keytab": Keytab, "ticketcache": TicketCache, "servicename": ServiceName,
	"clientid": ClientID, "clientsecret": ClientSecret, "scope": Scope,
	"awsprofilename": AWSProfile, "awsrolearn": AWSRole, "awsrolesessionname": AWSRoleSession, "awsroleexternalid": AWSExternalID, "awsstsregion": AWSSTSRegion,
}

// ignoredOptions only steer the module itself.
var ignoredOptions = []string{
	"usekeytab", "useticketcache", "storekey", "donotprompt", "renewtgt", "renewticket", "refreshkrb5config", "isinitiator", "client", "debug",
	"usefirstpass", "tryfirstpass", "storepass", "clearpass", "awsdebugcreds", "awsmaxretries", "awsmaxbackofftimems",
}

var (
	// jaasToken matches a comment, a quoted text, a word or any other one character.
	jaasToken  = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';={}]+|\S`)
	jaasValue  = regexp.MustCompile(`^[^\s"';]+`)
	jaasEscape = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)

	errJAAS = errors.New(`write it as: some.LoginModule required name="value" name="value";`)
)

// jaasTokens leaves out the comments. A value with no quotes may hold an equals sign.
func jaasTokens(text string) (tokens []string) {
	for at := jaasToken.FindStringIndex(text); at != nil; at = jaasToken.FindStringIndex(text) {
		token := text[at[0]:at[1]]
		if len(tokens) > 0 && tokens[len(tokens)-1] == "=" {
			token = cmp.Or(jaasValue.FindString(text[at[0]:]), token)
			tokens = append(tokens, token)
		} else if !strings.HasPrefix(token, "//") && !strings.HasPrefix(token, "/*") {
			tokens = append(tokens, token)
		}
		text = text[at[0]+len(token):]
	}
	return tokens
}

// AddJAASFile adds the login in the KafkaClient section of a JAAS file. The settings' own win.
func (s Settings) AddJAASFile(text string) error {
	tokens := jaasTokens(text)
	for i := range tokens {
		if tokens[i] != "KafkaClient" {
			continue
		}
		if end := i + slices.Index(tokens[i:], "}"); end > i+1 && tokens[i+1] == "{" {
			login, err := readJAAS(tokens[i+2 : end])
			for name, value := range login {
				s[name] = cmp.Or(s[name], value)
			}
			return err
		}
	}
	return nil
}

// readJAAS reads one login module's entry. The module's class is not looked at: sasl.mechanism chooses.
func readJAAS(tokens []string) (Settings, error) {
	for len(tokens) > 0 && tokens[len(tokens)-1] == ";" {
		tokens = tokens[:len(tokens)-1]
	}
	if len(tokens)%3 != 2 || !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1])) {
		return nil, errJAAS
	}
	options := slices.Collect(slices.Chunk(tokens[2:], 3))
	if slices.ContainsFunc(options, func(o []string) bool { return o[1] != "=" || slices.Contains([]string{`"`, "'", ";"}, o[2]) }) {
		return nil, errJAAS
	}
	s, keytabOff := Settings{}, false
	for i, option := range options {
		key, value := unquoteJAAS(option[0]), unquoteJAAS(option[2])
		if !s.addOption(key, value) {
			return nil, fmt.Errorf("its option number %d is not supported (docs/security.md lists them)", i+1)
		}
		keytabOff = keytabOff || strings.EqualFold(key+"="+value, "useKeyTab=false")
	}
	if keytabOff {
		delete(s, Keytab)
	}
	return s, nil
}

func (s Settings) addOption(written, value string) (known bool) {
	key := strings.ToLower(written)
	tlsName := cmp.Or(aliases[key], key)
	switch extension, isExtension := strings.CutPrefix(written, "extension_"); {
	case isExtension:
		s[Extensions] = strings.TrimPrefix(s[Extensions]+","+extension+"="+value, ",")
	case jaasOptions[key] != "":
		s[jaasOptions[key]] = value
	case strings.HasPrefix(key, "ssl.") && slices.Contains(TLSNames, tlsName):
		s[forToken(tlsName)[0]] = strings.TrimSpace(value)
	default: // user_NAME is for a broker that shares the file
		return slices.Contains(ignoredOptions, key) || strings.HasPrefix(key, "user_") || strings.HasPrefix(key, "ssl.") && !IsSecurity(key)
	}
	return true
}

// unquoteJAAS undoes the escapes of java.io.StreamTokenizer.
func unquoteJAAS(token string) string {
	if len(token) < 2 || token[0] != '"' && token[0] != '\'' {
		return token
	}
	return jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}

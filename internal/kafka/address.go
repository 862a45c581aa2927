package kafka

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const defaultPort = 9092

// Address is how a request names a broker.
func Address(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func parseAddresses(list []string) ([]string, error) {
	var addresses []string
	for _, text := range list {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		address, err := parseAddress(text)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	if len(addresses) == 0 {
		return nil, errors.New("no Kafka broker is named: give at least one, as host:port")
	}
	return addresses, nil
}

func parseAddress(text string) (string, error) {
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		return "", fmt.Errorf("the address of broker %q holds credentials: write only host:port", text[at+1:])
	}
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return Address(ip.String(), defaultPort), nil
	}
	host, port, err := text, uint64(defaultPort), error(nil)
	if strings.Contains(text, ":") {
		var digits string
		if host, digits, err = net.SplitHostPort(text); err == nil {
			port, err = strconv.ParseUint(digits, 10, 16)
		}
	}
	if err != nil || host == "" || port == 0 || strings.ContainsAny(host, "/,; \t") {
		return "", fmt.Errorf("%q is not a broker's address: write host or host:port, with a port from 1 to 65535", text)
	}
	return Address(host, int32(port)), nil
}

// SplitBrokers splits a list of brokers at commas, semicolons and spaces.
func SplitBrokers(list string) []string { return splitList(strings.ReplaceAll(list, ";", " ")) }

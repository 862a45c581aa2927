package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

var (
	errWantsTLS = errors.New("it expects TLS; set " + conf.Protocol + " to SSL or SASL_SSL")
	errNoTLS    = errors.New("it does not speak TLS; set " + conf.Protocol + " to PLAINTEXT or SASL_PLAINTEXT, or use another port")
)

// explainClose finds out whether a broker closed a connection because it expects another
// security.protocol, which it never says. Otherwise it returns err.
func (d *dialer) explainClose(ctx context.Context, address string, err error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	encrypted := d.settings.TLS()
	switch {
	case errors.Is(err, errClosedInHandshake) && encrypted:
		if _, failure := d.probe(ctx, address, false, kmsg.NewPtrApiVersionsRequest()); failure == nil {
			return explained(errNoTLS)
		}
	case errors.Is(err, errClosedInHandshake):
		anonymous := &dialer{}
		if _, failure := anonymous.probe(ctx, address, true, kmsg.NewPtrApiVersionsRequest()); failure == nil || errors.Is(failure, errUntrusted) {
			return explained(errWantsTLS)
		}
	case errors.Is(err, errClosedByBroker) && d.settings.SASL() == "":
		if _, failure := d.probe(ctx, address, encrypted, &kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}}); failure == nil {
			break // it serves anyone, so the cause was another
		}
		response, _ := d.probe(ctx, address, encrypted, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "NONE"})
		if offer, ok := response.(*kmsg.SASLHandshakeResponse); ok && offer.ErrorCode == kerr.UnsupportedSaslMechanism.Code {
			return explained(fmt.Errorf("it expects a login; set %s to SASL_SSL or SASL_PLAINTEXT, and %s to one of %s",
				conf.Protocol, conf.Mechanism, strings.Join(offer.SupportedMechanisms, ", ")))
		}
	}
	return err
}

func (d *dialer) probe(ctx context.Context, address string, encrypted bool, request kmsg.Request) (kmsg.Response, error) {
	conn, err := d.open(ctx, address, d.credentials().settings, encrypted)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return d.handshake(ctx, conn, request)
}

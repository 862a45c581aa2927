package login

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// gss is SASL's GSSAPI mechanism, of RFC 4752.
type gss struct {
	service string
	tickets *issued[ticket]
}

// ticket admits its owner to one broker.
type ticket struct {
	messages.Ticket
	key   types.EncryptionKey
	owner *client.Client
}

func (gss) Name() string { return conf.Kerberos }

func (g gss) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	t, err := g.tickets.get(ctx, g.service+"/"+strings.ToLower(host))
	if err != nil {
		return nil, nil, err
	}
	request, err := spnego.NewKRB5TokenAPREQ(t.owner, t.Ticket, t.key, []int{gssapi.ContextFlagInteg, gssapi.ContextFlagConf}, nil)
	if err != nil {
		return nil, nil, err
	}
	first, err := request.Marshal()
	return t, first, err
}

// Challenge takes the broker's offer of security layers. That it is signed
// with the session key proves that the broker could read the ticket.
func (t ticket) Challenge(signed []byte) (done bool, reply []byte, err error) {
	var offer gssapi.WrapToken
	if err := offer.Unmarshal(signed, true); err != nil {
		return false, nil, fmt.Errorf("the broker's answer cannot be read, as with a ticket that is not AES: %w", err)
	}
	if genuine, _ := offer.Verify(t.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !genuine {
		return false, nil, errors.New("the broker did not prove who it is")
	}
	const noLayer = 1
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noLayer, 0, 0, 0}, t.key)
	if err != nil {
		return false, nil, err
	}
	reply, err = choice.Marshal()
	return true, reply, err
}

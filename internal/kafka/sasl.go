package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/kafka/login"
)

// logIn never repeats a broker's message, which could echo the secret. It does
// not renew a session either: the broker closes the connection, and the request is sent again.
func (d *dialer) logIn(ctx context.Context, conn *checkedConn, address string, l *login.Login) error {
	response, err := d.handshake(ctx, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: l.Name()})
	switch offer, _ := response.(*kmsg.SASLHandshakeResponse); {
	case err != nil:
		return err
	case offer.ErrorCode == kerr.UnsupportedSaslMechanism.Code:
		return explained(fmt.Errorf("it does not take %s; set %s to one of %s", l, conf.Mechanism, strings.Join(offer.SupportedMechanisms, ", ")))
	case offer.ErrorCode != 0:
		return explained(fmt.Errorf("it does not use SASL; set %s to SSL or PLAINTEXT, or use another port", conf.Protocol))
	}

	session, message, err := l.Authenticate(ctx, address)
	for done := false; err == nil && (!done || len(message) > 0); {
		response, broken := d.handshake(ctx, conn, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message})
		if broken != nil {
			return fmt.Errorf("during %s: %w", l, errClosedByBroker)
		}
		answer := response.(*kmsg.SASLAuthenticateResponse)
		// MSK gives this the code of a wrong password, so only its words tell them apart.
		if answer.ErrorCode != 0 && strings.Contains(*cmp.Or(answer.ErrorMessage, new("")), "Too many connects") {
			d.pace(address).slowDown(time.Now())
			return explained(errTooManyConnects)
		}
		if answer.ErrorCode != 0 {
			l.Forget()
			return explained(fmt.Errorf("it refused %s; %s", l, l.Advice))
		}
		if message = nil; !done {
			done, message, err = session.Challenge(answer.SASLAuthBytes)
		}
	}
	if err != nil {
		return explained(fmt.Errorf("%s failed: %w", l, err))
	}
	return nil
}

// handshake makes an exchange on a connection that the Transport does not have yet.
func (d *dialer) handshake(ctx context.Context, conn *checkedConn, request kmsg.Request) (kmsg.Response, error) {
	hangUp := func() { _ = conn.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	e := &exchange{ctx: ctx, dialer: d, deadline: time.AfterFunc(d.requestTimeout(), hangUp), request: request, allocate: onHeap}
	defer e.deadline.Stop()
	if err := e.run(conn); err != nil {
		return nil, cmp.Or(ctx.Err(), conn.refusal, err)
	}
	return e.response, nil
}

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

// logIn never repeats a broker's own words, which could echo the secret. It does
// not renew a session either: the broker hangs up, and the request is sent again.
func logIn(ctx context.Context, conn *screenedConn, address string, l *login.Login) error {
	offer, err := shakeHands(ctx, conn, l.Name())
	switch {
	case err != nil:
		return err
	case offer.ErrorCode == kerr.UnsupportedSaslMechanism.Code:
		return explainedError{fmt.Errorf("it does not take %s; set %s to one of %s", l, conf.Mechanism, strings.Join(offer.SupportedMechanisms, ", "))}
	case offer.ErrorCode != 0:
		return explainedError{fmt.Errorf("it does not use SASL; set %s to SSL or PLAINTEXT, or use another port", conf.Protocol)}
	}

	session, message, err := l.Authenticate(ctx, address)
	for done := false; err == nil && (!done || len(message) > 0); {
		response, broken := greet(ctx, conn, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message})
		if broken != nil {
			return fmt.Errorf("during %s: %w", l, errHungUp)
		}
		answer := response.(*kmsg.SASLAuthenticateResponse)
		if answer.ErrorCode != 0 {
			l.Forget()
			return explainedError{fmt.Errorf("it refused %s; %s", l, l.Advice)}
		}
		if message = nil; !done {
			done, message, err = session.Challenge(answer.SASLAuthBytes)
		}
	}
	if err != nil {
		return explainedError{fmt.Errorf("%s failed: %w", l, err)}
	}
	return nil
}

func shakeHands(ctx context.Context, conn *screenedConn, mechanism string) (*kmsg.SASLHandshakeResponse, error) {
	response, err := greet(ctx, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism})
	if err != nil {
		return nil, err
	}
	return response.(*kmsg.SASLHandshakeResponse), nil
}

// greet makes an exchange on a connection that the Transport does not have yet.
func greet(ctx context.Context, conn *screenedConn, request kmsg.Request) (kmsg.Response, error) {
	hangUp := func() { _ = conn.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	e := &exchange{ctx: ctx, deadline: time.AfterFunc(silenceTimeout, hangUp), request: request, allocate: onHeap}
	defer e.deadline.Stop()
	if err := e.run(conn); err != nil {
		return nil, cmp.Or(ctx.Err(), conn.refusal, err)
	}
	return e.response, nil
}

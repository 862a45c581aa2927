package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// CopyNote begins the note on each offset that a scheduler copies to a consumer
// group, and the microbatch's name ends it. By it a tool knows, without the
// database, that moving the group would move nothing.
const CopyNote = "vkconf: a copy, from microbatch "

// SendCoordinator is [Client.Send] for a request that a group's coordinator answers.
func (c *Client) SendCoordinator(ctx context.Context, group string, request kmsg.Request) (kmsg.Response, error) {
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKey = group
	response, err := c.SendAny(ctx, find)
	if err != nil {
		return nil, err
	}
	found := response.(*kmsg.FindCoordinatorResponse)
	if err := Code(found.ErrorCode); err != nil {
		return nil, err
	}
	return c.Send(ctx, Address(found.Host, found.Port), request)
}

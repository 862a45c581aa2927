package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The metadata of committed offsets that are only copies of offsets in the database.
// It tells a tool, which has no database, that resetting them would move nothing.
const (
	// CopyNote is followed by a microbatch's name.
	CopyNote = "vkconf: a copy, from microbatch "
	// TableCopyNote marks the position of a COPY.
	TableCopyNote = "vkconf: a copy, from vkconf_copy_offsets"
)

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

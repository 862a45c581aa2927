package record

import (
	"errors"

	"github.com/vkconf/vkconf/internal/fault"
)

// ErrHeaderLine is the reason to reject a record that is a header.
var ErrHeaderLine = fault.InvalidHeader.New("the record is a header, since it only names the columns")

// ErrNewHeader comes from [Decoder.Begin] when a message has a header that changes
// the layout of the messages after it. A load must stop there. The message itself
// can still be read, by a caller that does not go on to the next ones.
var ErrNewHeader = errors.New("the header has changed")

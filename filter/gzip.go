package filter

import (
	"bytes"

	"github.com/klauspost/compress/gzip"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
)

func gunzip(_ *params.Reader, s setting) step {
	var packed bytes.Reader
	var unpacked gzip.Reader
	return func(message []byte) ([]byte, error) {
		packed.Reset(message)
		if err := unpacked.Reset(&packed); err != nil {
			return nil, fault.Errorf("GZip: the message is not gzip data (%w); "+
				"Kafka's own compression needs no filter", err)
		}
		out, err := s.readAll(&unpacked)
		if err != nil {
			return nil, fault.Errorf("GZip: cannot unpack the message: %w", err)
		}
		return out, nil
	}
}

package filter

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/transform"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
)

func convert(p *params.Reader, s setting) step {
	name := p.String("from_encoding", "")
	p.Choice("to_encoding", "UTF-8", "UTF-8", "UTF8")
	from := findEncoding(name)
	if from == nil {
		p.Refuse("from_encoding", fmt.Sprintf("must name an encoding such as "+
			"'ISO-8859-1', 'windows-1252', 'UTF-16' or 'Shift_JIS', not %q", name))
		return nil
	}
	decoder := from.NewDecoder()
	return func(message []byte) ([]byte, error) {
		text, err := s.readAll(transform.NewReader(bytes.NewReader(message), decoder))
		if err != nil {
			return nil, fault.Errorf("cannot convert the message from %s: %w", fault.Public(name), err)
		}
		if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 && !roundTrips(from, message, text) {
			return nil, fault.Errorf("the message has bytes that are not %s, after %q; check the from_encoding of Iconverter",
				fault.Public(name), text[max(0, at-20):at])
		}
		return text, nil
	}
}

// findEncoding asks IANA first, because the web's names read Latin-1 as windows-1252.
func findEncoding(name string) encoding.Encoding {
	if e, err := ianaindex.IANA.Encoding(name); err == nil {
		return e
	}
	if e, err := htmlindex.Get(name); err == nil && e != encoding.Replacement {
		return e
	}
	return nil
}

// roundTrips reports whether each U+FFFD in text stood in the message too. The
// decoders put one in place of whatever they cannot read, and say nothing.
func roundTrips(from encoding.Encoding, message, text []byte) bool {
	again, err := from.NewEncoder().Bytes(text)
	if err != nil {
		return false
	}
	// UTF-16 is written back behind a mark and big-endian, however it came.
	if bytes.HasPrefix(again, []byte("\xfe\xff")) && bytes.HasPrefix(message, []byte("\xff\xfe")) {
		for i := 0; i+1 < len(again); i += 2 {
			again[i], again[i+1] = again[i+1], again[i]
		}
	}
	return bytes.HasSuffix(again, message)
}

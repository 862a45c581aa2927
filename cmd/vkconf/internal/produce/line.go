package produce

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// lineFormat says how a line is a message: headers, a key and a value, as Kafka's console producer has them.
type lineFormat struct {
	hasHeaders, hasKey bool
	// ignoreError takes a line without a separator as having no key, or no headers.
	ignoreError                                                       bool
	keySeparator, headersDelimiter, headersSeparator, headerSeparator []byte
	// nullMarker is nil if nothing stands for null.
	nullMarker []byte
}

func readLineFormat(properties []string) (*lineFormat, error) {
	p, err := kafkatool.ReadProperties(properties)
	if err != nil {
		return nil, err
	}
	// A separator that is not looked for would leave the key in the value, silently.
	separator := func(name, fallback, under string, inUse bool) []byte {
		text, given := p.Lookup(name)
		switch {
		case !given:
			text = fallback
		case text == "":
			p.Refuse(name, "must not be empty")
		case !inUse:
			p.Refuse(name, "needs "+under+"=true")
		}
		return []byte(text)
	}
	f := &lineFormat{hasKey: p.Bool("parse.key", false), hasHeaders: p.Bool("parse.headers", false), ignoreError: p.Bool("ignore.error", false)}
	f.keySeparator = separator("key.separator", "\t", "parse.key", f.hasKey)
	f.headersDelimiter = separator("headers.delimiter", "\t", "parse.headers", f.hasHeaders)
	f.headersSeparator = separator("headers.separator", ",", "parse.headers", f.hasHeaders)
	f.headerSeparator = separator("headers.key.separator", ":", "parse.headers", f.hasHeaders)
	if bytes.Equal(f.headersSeparator, f.headersDelimiter) || bytes.Equal(f.headerSeparator, f.headersDelimiter) || bytes.Equal(f.headerSeparator, f.headersSeparator) {
		p.Refuse("headers.delimiter,", "headers.separator and headers.key.separator must all differ")
	}
	if marker, given := p.Lookup("null.marker"); given {
		f.nullMarker = append([]byte{}, marker...)
	}
	return f, p.Finish()
}

// parse fills a message with parts of the line.
func (f *lineFormat) parse(line []byte, m *producer.Message) (err error) {
	if f.hasHeaders {
		headers, rest, found := bytes.Cut(line, f.headersDelimiter)
		if found {
			m.Headers, err = f.parseHeaders(headers)
			line = rest
		} else if !f.ignoreError {
			err = fmt.Errorf("it has no %q after its headers; name another with --property headers.delimiter=", f.headersDelimiter)
		}
	}
	if f.hasKey && err == nil {
		key, rest, found := bytes.Cut(line, f.keySeparator)
		if found {
			m.Key, line = f.orNull(key), rest
		} else if !f.ignoreError {
			err = fmt.Errorf("it has no %q after its key; name another with --property key.separator=", f.keySeparator)
		}
	}
	m.Value = f.orNull(line)
	return err
}

func (f *lineFormat) parseHeaders(list []byte) (headers []producer.Header, _ error) {
	if len(f.orNull(list)) == 0 {
		return nil, nil
	}
	for pair := range bytes.SplitSeq(bytes.TrimSuffix(list, f.headersSeparator), f.headersSeparator) {
		name, value, found := bytes.Cut(pair, f.headerSeparator)
		switch {
		case !found && !f.ignoreError:
			return nil, fmt.Errorf("its header %.40q has no %q after its name; name another with --property headers.key.separator=", pair, f.headerSeparator)
		case f.orNull(name) == nil:
			return nil, errors.New("a header's name is the null.marker, and cannot be null")
		}
		headers = append(headers, producer.Header{Key: string(name), Value: f.orNull(value)})
	}
	return headers, nil
}

func (f *lineFormat) orNull(text []byte) []byte {
	if f.nullMarker != nil && bytes.Equal(text, f.nullMarker) {
		return nil
	}
	return text
}

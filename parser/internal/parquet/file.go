package parquet

import (
	"bytes"

	"github.com/parquet-go/parquet-go"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
)

// maxUnpacked is how much one file may unpack to.
const maxUnpacked = format.MaxUnpacked

var (
	errUnpacksTooFar = fault.TooLarge.Errorf("it unpacks to more than the limit of %d MiB; send smaller files", maxUnpacked>>20)
	errEncrypted     = fault.New("it is encrypted; write it without Parquet's encryption")
	errCutOff        = fault.New("it does not end with a footer, so it is cut off; send each whole file as one message")
)

// readFile returns a file's schema, and its rows in blocks.
func readFile(message []byte, codecs *codecs) (s *schema, blocks [][]byte, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library panics on some damage
			s, blocks, err = nil, nil, fault.Errorf("it is damaged: %v", cause)
		}
	}()
	footer, body, err := readFooter(message)
	if err != nil {
		return nil, nil, err
	}
	if s, err = newSchema(footer); err != nil {
		return nil, nil, err
	}
	reader := bytes.NewReader(message)
	file, err := parquet.OpenFile(reader, reader.Size(),
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.FileCompressionCodecs(codecs.all()...))
	if err != nil {
		return nil, nil, fault.Errorf("its footer is damaged: %w", err)
	}
	pages := survey{body: body, codecs: codecs}
	if err := pages.file(file.Metadata(), s); err != nil {
		return nil, nil, err
	}
	if pages.compacted != nil {
		reader.Reset(pages.compacted)
	}
	blocks, err = assemble(file, s)
	return s, blocks, err
}

// readFooter also returns all that comes before the footer.
func readFooter(message []byte) (footer *meta.FileMetaData, body []byte, err error) {
	end := len(message) - lengthSize - len(magic)
	switch {
	case bytes.HasSuffix(message, []byte(encryptedMagic)):
		return nil, nil, errEncrypted
	case end < len(magic) || !bytes.HasSuffix(message, []byte(magic)) || int64(little.Uint32(message[end:])) > int64(end-len(magic)):
		return nil, nil, errCutOff
	}
	start := end - int(little.Uint32(message[end:]))
	footer = new(meta.FileMetaData)
	if _, err := readThrift(message[start:end], footer); err != nil {
		return nil, nil, fault.Errorf("its footer is damaged: %w", err)
	}
	if footer.EncryptionAlgorithm.Value != nil {
		return nil, nil, errEncrypted
	}
	return footer, message[:start], nil
}

package protobuf

import (
	"cmp"
	"context"
	"encoding/binary"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// schema is a registry's schema, with the types of it that messages have had.
type schema struct {
	id    record.SchemaID
	files []protoreflect.FileDescriptor
	types planner
	roots map[string]*field // by their message indexes, as those are written
	err   error             // why it cannot be used
}

// maxRoots bounds a schema's roots, since an index can be encoded in many ways.
const maxRoots = 1024

// decoder finds each message's type and data.
type decoder struct {
	options
	record.Noticer // the matcher
	matcher        *names.Matcher

	fixed   *field // the type of a bare message, if there is one
	asked   bool   // the registry has said whether it fixes one
	schemas *format.Schemas[schema]
	last    format.LastPrefix[field] // with the message indexes

	metadata record.Metadata
	frame    format.Frame
	message  []byte
	pending  bool
	root     item
	refusal  error // why the message is rejected unread

	reader
	rendered []byte // nested values
	array    item   // the one to be exploded
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) { d.metadata = of }

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	d.message, d.pending = message, false
	if message == nil {
		return nil
	}
	if root, data := d.last.Cut(message, d.metadata.Topic); root != nil {
		d.root, d.pending, d.refusal = item{field: root, data: data}, true, nil
		return nil
	}
	// No bare message begins as a prefix does, since no field has the number 0. So a prefix outweighs a header, which may be stale.
	f := &d.frame
	err := f.Cut(message, nil, d.side)
	if !f.Found && d.registry != nil {
		err = f.Cut(message, d.metadata.Headers, d.side)
	}
	switch _, glue := format.GlueID(message); {
	case err != nil:
	case f.Found && d.registry != nil:
		err = d.findRoot(ctx)
	case f.Found:
		err = fault.InvalidProtobuf.Errorf("the message begins with %s: give schema_registry_url in place of its schema", f.ID.Describe())
	case glue:
		err = errGlue
	case d.side == format.OfKey: // a fixed subject and version are those of the values
		err = fault.InvalidKey.Errorf("%.40q does not begin with a zero byte and a schema id, as key_format='protobuf' needs", message)
	default:
		// A bare message of only zero values is empty. With no type for it, it is no record.
		if err = d.findFixed(ctx); len(message) == 0 && fault.Of(err) == fault.Record {
			return nil
		}
		d.root = item{field: d.fixed, data: message}
	}
	if err != nil && fault.Of(err) != fault.Record {
		return err
	}
	d.pending, d.refusal = true, err
	return nil
}

func (d *decoder) findFixed(ctx context.Context) error {
	if d.registry != nil && !d.asked {
		pinned, err := d.registry.Pinned(ctx)
		if err != nil {
			return err
		}
		if pinned != nil {
			s := d.newSchema(pinned)
			if s.err != nil {
				return fault.RegistryError.Wrap(s.err)
			}
			found, err := findType(s.files, d.typeName)
			if err != nil {
				return err
			}
			d.fixed = s.types.root(found)
		}
		d.asked = true
	}
	if d.fixed != nil {
		return nil
	}
	return fault.InvalidProtobuf.Errorf("the message does not begin with a zero byte and a schema id%s", cmp.Or(d.formats.Hint(d.message),
		"; a bare message needs descriptor_set, external_schema, or schema_registry_subject and schema_registry_version"))
}

func (d *decoder) newSchema(from *record.Schema) *schema {
	s := &schema{id: from.ID, types: planner{}, roots: map[string]*field{}}
	if from.Type != schemaType {
		s.err = d.formats.WrongSchema(from, d.side)
	} else if s.files, s.err = compileSource(from); s.err != nil {
		s.err = fault.UnusableSchema.Errorf("%s is not a usable Protobuf schema: %w", s.id.Describe(), s.err)
	}
	return s
}

var errGlue = fault.InvalidProtobuf.New("the message begins with AWS Glue's header, and vkconf cannot ask that registry which Protobuf type it names")

var errIndexes = fault.InvalidProtobuf.New("the message indexes after its schema id are cut off or damaged")

func (d *decoder) findRoot(ctx context.Context) error {
	s, err := d.schemas.ByID(ctx, d.frame.ID, d.metadata.Topic)
	if err != nil {
		return err
	}
	data := d.frame.Data
	if d.frame.InHeader {
		data = d.frame.AfterID
	}
	var room [8]int64
	indexes, size := readIndexes(room[:0], data)
	if s.err != nil || size == 0 {
		return cmp.Or(s.err, errIndexes)
	}
	root := s.roots[string(data[:size])]
	if root == nil {
		found, err := s.typeAt(indexes, d.typeName)
		if err != nil {
			return fault.InvalidProtobuf.Wrap(err)
		}
		if root = s.types.root(found); len(s.roots) < maxRoots {
			s.roots[string(data[:size])] = root
		}
	}
	if d.root = (item{field: root, data: data[size:]}); d.frame.InHeader {
		d.root.data = d.frame.Data
	} else {
		d.last.Set(d.message[:len(d.message)-len(d.root.data)], d.metadata.Topic, root)
	}
	return nil
}

// readIndexes reads a count and so many indexes. The size is 0 if they are damaged.
func readIndexes(indexes []int64, data []byte) (_ []int64, size int) {
	count, size := binary.Varint(data)
	if size <= 0 || !within(count, record.MaxDepth) {
		return nil, 0
	}
	if count == 0 { // short for the first type
		return append(indexes, 0), size
	}
	for range count {
		index, n := binary.Varint(data[size:])
		if n <= 0 {
			return nil, 0
		}
		indexes, size = append(indexes, index), size+n
	}
	return indexes, size
}

// typeAt returns the type that the indexes name, which must be the wanted one if there is any.
func (s *schema) typeAt(indexes []int64, wanted string) (protoreflect.MessageDescriptor, error) {
	java, others := typeAt(s.files[0], indexes, false), typeAt(s.files[0], indexes, true)
	java, others = cmp.Or(java, others), cmp.Or(others, java)
	switch {
	case java == nil:
		return nil, fault.Errorf("the message's indexes name no type of %s", s.id.Describe())
	case string(java.FullName()) == wanted, wanted == "" && java == others:
		return java, nil
	case string(others.FullName()) == wanted:
		return others, nil
	case wanted != "":
		return nil, fault.Errorf("the message's type is %s, and message_type is %s", fault.Public(java.FullName()), fault.Public(wanted))
	default:
		return nil, fault.Errorf("the message's indexes name %s to Java's serializer and %s to others; give message_type",
			fault.Public(java.FullName()), fault.Public(others.FullName()))
	}
}

func (d *decoder) Next(row *record.Row) bool {
	if !d.pending {
		return false
	}
	d.pending = false
	reason := d.refusal
	switch row.Schema = nil; {
	case reason != nil:
	case d.side == format.OfKey:
		reason = d.fillKey(d.root, row.Values)
	default:
		row.Schema = d.root.message.fullName
		if reason = d.fill(d.root, row.Values); d.err != nil && d.root.field == d.fixed {
			reason = fault.Errorf("%w%s", reason, d.formats.Hint(d.message))
		}
	}
	row.Set(d.message, nil, reason)
	return true
}

package avro

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// readExternalIDs reads the ids that messages of external_schema may have.
func readExternalIDs(p *params.Reader) (ids []record.SchemaID) {
	const name = "external_schema_id"
	for text := range strings.FieldsFuncSeq(p.String(name, ""), func(r rune) bool { return r == ',' || r == ' ' }) {
		if guid, err := hex.DecodeString(strings.ReplaceAll(text, "-", "")); err == nil && len(guid) == 16 {
			ids = append(ids, record.SchemaID{GUID: [16]byte(guid)})
		} else if number, err := strconv.ParseInt(text, 10, 32); err == nil {
			ids = append(ids, record.SchemaID{Number: int32(number)})
		} else {
			p.Refuse(name, "must be a number or a UUID, or several with commas")
		}
	}
	return ids
}

// startExternal reads a message by external_schema. It may be bare, or name a schema that no registry can be asked for.
func (d *decoder) startExternal() error {
	glueID, glue := format.GlueID(d.message)
	switch f := &d.frame; {
	case f.Found && slices.Contains(d.externalIDs, f.ID):
		return d.startFramed(d.fixed)
	case f.InHeader:
		if err := d.checkID(f.ID, f.Data, "the header "+d.side.Header()); err != nil {
			return err
		}
		return d.startFramed(d.fixed)
	case isSingleObject(d.message) && fingerprintIn(d.message) == d.fingerprint:
		return d.start(d.fixed, d.message[singleObjectSize:])
	case !glue:
		return d.startBare()
	}
	data, err := d.glue.Data(d.message, format.MaxUnpacked)
	// A bare datum may begin as Glue's header does. If it fits both ways, the id tells: Glue's are random UUIDs.
	random := glueID.GUID[6]>>4 == 4 && glueID.GUID[8]>>6 == 2
	if !slices.Contains(d.externalIDs, glueID) && d.firstID != glueID && d.fixed.fits(d.message) && (err != nil || !random || !d.fixed.fits(data)) {
		return d.startBare()
	}
	if err != nil {
		return fault.InvalidAvro.Default(err)
	}
	if err := d.checkID(glueID, data, "AWS Glue's header"); err != nil {
		return err
	}
	return d.start(d.fixed, data)
}

// checkID refuses data of another version than external_schema, whose fields could be read as each other.
// Unless external_schema_id says which version that is, it is taken to be the first one that fits.
func (d *decoder) checkID(id record.SchemaID, data []byte, where string) error {
	var problem fault.Public
	switch {
	case slices.Contains(d.externalIDs, id):
		return nil
	case d.externalIDs != nil:
		problem = "external_schema_id does not list it"
	case d.metadata.Replayed:
		problem = "a replay cannot tell whether that is external_schema"
	case d.firstID == record.SchemaID{}:
		if d.fixed.fits(data) {
			d.firstID = id
		}
		return nil
	case d.firstID == id:
		return nil
	default:
		problem = "earlier messages had " + d.firstID.Describe()
	}
	return fault.UnusableSchema.Errorf("%s names %s, and %s; give that version as external_schema, with external_schema_id='%s'%s",
		fault.Public(where), id.Describe(), problem, fault.Public(id.String()), d.orRegistry())
}

func (d *decoder) orRegistry() fault.Public {
	if d.frame.InHeader {
		return ", or give schema_registry_url in place of both"
	}
	return ""
}

package avro

import (
	"context"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// versionName is how a message names its schema: by an id, or by a fingerprint.
type versionName struct {
	id          record.SchemaID
	fingerprint uint64
}

// versions finds schemas among the versions of a subject.
type versions struct {
	listed bool
	byName map[versionName]*record.Schema
	// missing are the names that a subject was found not to have.
	missing *cache.Map[missingVersion, bool]
}

type missingVersion struct {
	subject string
	name    versionName
}

// version returns nil if the subject has no version of that name. It asks the registry once for each such name.
func (d *decoder) version(ctx context.Context, subject string, name versionName) (*record.Schema, error) {
	v := &d.versions
	if !v.listed {
		v.byName, v.missing = map[versionName]*record.Schema{}, cache.New[missingVersion, bool](format.SchemaMemory)
	}
	if missing, _ := v.missing.Get(missingVersion{subject, name}); missing || v.byName[name] != nil {
		return v.byName[name], nil
	}
	all, err := d.registry.Versions(ctx, subject)
	if err != nil {
		return nil, err
	}
	v.listed = true
	for _, schema := range all {
		if known := v.byName[versionName{id: schema.ID}]; known != nil && known.Text == schema.Text {
			continue
		}
		v.byName[versionName{id: schema.ID}] = schema
		if guid := (record.SchemaID{GUID: schema.GUID}); guid.IsGUID() {
			v.byName[versionName{id: guid}] = schema
		}
		if fingerprint, ok := fingerprintOf(schema); ok {
			v.byName[versionName{fingerprint: fingerprint}] = schema
		}
	}
	if v.byName[name] == nil {
		v.missing.Put(missingVersion{subject, name}, true, 0)
	}
	return v.byName[name], nil
}

// startPinned reads a message that names a version of the pinned subject by that version, and any other as a bare datum.
func (d *decoder) startPinned(ctx context.Context) (err error) {
	f, name := &d.frame, versionName{id: d.frame.ID}
	switch {
	case f.Found && f.ID == d.fixed.id:
		return d.startFramed(d.fixed)
	case !f.Found && !isSingleObject(d.message):
		return d.startBare()
	case !f.Found:
		name = versionName{fingerprint: fingerprintIn(d.message)}
	}
	// Many a bare datum begins as if with an id, and must not cost a request.
	schema := d.versions.byName[name]
	if schema == nil && (!d.versions.listed || f.InHeader || !d.fixed.fits(d.message)) {
		if schema, err = d.version(ctx, "", name); err != nil {
			return err
		}
	}
	switch {
	case schema != nil:
		return d.startVersion(ctx, schema, "")
	case f.InHeader:
		return fault.UnusableSchema.Errorf("the header %s names %s, which is not of the fixed subject and version; %s",
			fault.Public(d.side.Header()), f.ID.Describe(), dropPinned)
	default:
		return d.startBare()
	}
}

// startSingleObject looks for the message's fingerprint in the topic's subject.
func (d *decoder) startSingleObject(ctx context.Context) (err error) {
	name := versionName{fingerprint: fingerprintIn(d.message)}
	schema := d.versions.byName[name]
	if schema == nil {
		subject := d.side.Subject(d.metadata.Topic)
		if schema, err = d.version(ctx, subject, name); err != nil {
			return err
		}
		if schema == nil {
			return fault.UnusableSchema.Errorf("the message is in the single-object encoding, and no version of the subject %q has its fingerprint; "+
				"name its subject with schema_registry_subject and schema_registry_version='latest'", fault.Public(subject))
		}
	}
	return d.startVersion(ctx, schema, d.metadata.Topic)
}

func (d *decoder) startVersion(ctx context.Context, schema *record.Schema, topic string) error {
	switch p, err := d.schemas.Compiled(ctx, schema, topic); {
	case err != nil:
		return err
	case d.fixed != nil && d.frame.Found && !d.frame.InHeader && d.fixed.fits(d.message) && !p.fits(d.frame.Data):
		return d.startBare() // it only begins as if with that version's id
	case d.frame.Found:
		return d.startFramed(p)
	default:
		return d.start(p, d.message[singleObjectSize:])
	}
}

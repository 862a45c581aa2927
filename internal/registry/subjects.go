package registry

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// maxVersions bounds the versions of a subject that are fetched, a request each.
const maxVersions = 200

func (r *registry) Pinned(ctx context.Context) (*record.Schema, error) {
	if r.pinned.subject == "" {
		return nil, nil
	}
	done, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	return r.schemaOf(ctx, r.pinned)
}

func (r *registry) Versions(ctx context.Context, subject string) (schemas []*record.Schema, err error) {
	done, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	var numbers []int
	if subject == "" && r.pinned.number != latest {
		numbers = []int{r.pinned.number}
	}
	if subject = cmp.Or(subject, r.pinned.subject); subject == "" {
		return nil, nil
	}
	if numbers == nil {
		err = r.ask(ctx, fmt.Sprintf("subject %q", subject), func(client *sr.Client) (err error) {
			numbers, err = client.SubjectVersions(sr.WithParams(ctx, sr.ShowDeleted), subject)
			return err
		})
		if err != nil {
			return nil, ifTransient(err)
		}
	}
	slices.Sort(numbers)
	for _, number := range numbers[max(0, len(numbers)-maxVersions):] {
		if schema, err := r.schemaOf(ctx, version{subject, number}); err == nil {
			schemas = append(schemas, schema)
		} else if ifTransient(err) != nil {
			return nil, err
		}
	}
	return schemas, nil
}

// ifTransient is for a request that a load can do without, if the registry refuses it.
func ifTransient(err error) error {
	if fault.Of(err) == fault.Transient {
		return err
	}
	return nil
}

func (r *registry) schemaOf(ctx context.Context, v version) (*record.Schema, error) {
	found, err := r.byVersion(ctx, v)
	if err != nil {
		return nil, err
	}
	schema := &record.Schema{ID: record.SchemaID{Number: int32(found.ID)}}
	if guid, err := hex.DecodeString(strings.ReplaceAll(found.GUID, "-", "")); err == nil && len(guid) == len(schema.GUID) {
		schema.GUID = [16]byte(guid)
	}
	return r.complete(ctx, schema, found.Schema, cmp.Or(contextOf(found.Subject), contextOf(v.subject)))
}

func (r *registry) byVersion(ctx context.Context, v version) (sr.SubjectSchema, error) {
	found, known := r.named.Get(v)
	if known {
		return found, nil
	}
	if v.number != latest {
		ctx = sr.WithParams(ctx, sr.ShowDeleted) // messages outlive the version that they were written with
	}
	err := r.ask(ctx, v.String(), func(client *sr.Client) (err error) {
		found, err = client.SchemaByVersion(ctx, v.subject, v.number)
		return cmp.Or(err, checkAnswer(found.Schema))
	})
	if err == nil {
		r.named.Put(v, found, len(found.Schema.Schema))
	}
	return found, err
}

// contextOf returns the :.name: with which a subject outside the default context begins, or "".
func contextOf(subject string) string {
	if name, _, found := strings.Cut(strings.TrimPrefix(subject, ":."), ":"); found && strings.HasPrefix(subject, ":.") {
		return ":." + name + ":"
	}
	return ""
}

// contextOfID asks in which context the registry has found a schema.
func (r *registry) contextOfID(ctx context.Context, w wanted) (name string, err error) {
	err = r.ask(ctx, "the context of "+string(w.id.Describe()), func(client *sr.Client) error {
		if w.id.IsGUID() {
			ids, err := client.SchemaIDsByGUID(ctx, w.id.String())
			if len(ids) > 0 && !slices.ContainsFunc(ids, func(id sr.ContextID) bool { return strings.Trim(id.Context, ":.") == "" }) {
				name = ":." + strings.Trim(ids[0].Context, ":.") + ":"
			}
			return err
		}
		uses, err := client.SchemaVersionsByID(sr.WithParams(ctx, sr.Subject(w.subject), sr.ShowDeleted), int(w.id.Number))
		if len(uses) > 0 {
			name = contextOf(uses[0].Subject)
		}
		return err
	})
	return name, ifTransient(err)
}

// addReferences looks for a subject that names no context in that of the schema which refers to it.
func (r *registry) addReferences(ctx context.Context, to *record.Schema, references []sr.SchemaReference, within string, seen map[sr.SchemaReference]bool) error {
	for _, reference := range references {
		if contextOf(reference.Subject) == "" {
			reference.Subject = within + reference.Subject
		}
		if seen[reference] {
			continue
		}
		seen[reference] = true
		found, err := r.byVersion(ctx, version{reference.Subject, reference.Version})
		if err != nil {
			return err
		}
		if err := r.addReferences(ctx, to, found.References, contextOf(reference.Subject), seen); err != nil {
			return err
		}
		to.References = append(to.References, record.Reference{Name: reference.Name, Text: found.Schema.Schema})
	}
	return nil
}

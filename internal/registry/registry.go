// Package registry reads schemas from a registry that speaks Confluent's API.
package registry

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// An unknown id is remembered, so that a flood of bad messages is not a request
// each; but only briefly, since the id may yet be given out.
const (
	missLifetime = 5 * time.Second
	maxMisses    = 4096
)

// schemaMemory bounds the text in each of a registry's caches.
const schemaMemory = 16 << 20

type registry struct {
	config
	now func() time.Time

	// busy is held while asking, so that callers who want one schema make one
	// request. It is a channel so that those who wait can give up.
	busy chan struct{}
	// preferred is the index of the address that answered last.
	preferred int
	named     *cache.Map[version, sr.SubjectSchema]
	// shared lets many topics have one schema as one value, which a decoder then compiles once.
	shared *cache.Map[record.SchemaID, *record.Schema]

	mu     sync.Mutex
	byID   *cache.Map[wanted, *record.Schema]
	misses map[wanted]miss
}

// wanted is a schema as a message names it.
type wanted struct {
	id      record.SchemaID
	subject string
}

type miss struct {
	err   error
	until time.Time
}

// Open returns the registry that the schema_registry_* settings describe.
// It neither connects nor reads a file until a schema is needed.
func Open(settings map[string]string) (record.Registry, error) {
	return Opener(nil)(settings)
}

func newRegistry(c config) *registry {
	return &registry{
		config: c, now: time.Now, busy: make(chan struct{}, 1),
		named: cache.New[version, sr.SubjectSchema](schemaMemory), shared: cache.New[record.SchemaID, *record.Schema](schemaMemory),
		byID: cache.New[wanted, *record.Schema](schemaMemory), misses: map[wanted]miss{},
	}
}

func (r *registry) lock(ctx context.Context) (done func(), err error) {
	select {
	case r.busy <- struct{}{}:
		return func() { <-r.busy }, nil
	case <-ctx.Done():
		return nil, fault.RegistryUnavailable.Wrap(ctx.Err())
	}
}

func (r *registry) ByID(ctx context.Context, id record.SchemaID, subject string) (*record.Schema, error) {
	if id.Number < 0 {
		return nil, fault.UnusableSchema.Errorf("the message's schema id is %d, which no registry gives out", id.Number)
	}
	w := wanted{id, subject}
	if id.IsGUID() { // which is the same in every context
		w.subject = ""
	}
	if schema, err := r.remembered(w); schema != nil || err != nil {
		return schema, err
	}
	done, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if schema, err := r.remembered(w); schema != nil || err != nil {
		return schema, err
	}

	schema, err := r.fetch(ctx, w)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case fault.Of(err) == fault.Record:
		if len(r.misses) >= maxMisses {
			clear(r.misses)
		}
		r.misses[w] = miss{err, r.now().Add(missLifetime)}
	case err == nil:
		r.byID.Put(w, schema, schema.Size())
	}
	return schema, err
}

func (r *registry) fetch(ctx context.Context, w wanted) (*record.Schema, error) {
	var found sr.SubjectSchema
	err := r.ask(ctx, string(w.id.Describe()), func(client *sr.Client) (err error) {
		if w.id.IsGUID() {
			found, err = client.SchemaByGUID(ctx, w.id.String())
		} else {
			found.Schema, err = client.SchemaByID(sr.WithParams(ctx, sr.Subject(w.subject)), int(w.id.Number))
		}
		return cmp.Or(err, checkAnswer(found.Schema))
	})
	// Some registries take the subject for a filter, or check the login's rights to it, though the schema may be under another.
	if w.subject != "" && err != nil && fault.Of(err) != fault.Transient {
		return r.fetch(ctx, wanted{id: w.id})
	}
	if unknownID(err) {
		return nil, fault.UnusableSchema.New(fault.Public(err.Error())) // only an address and an id
	}
	var within string
	if err == nil && len(found.References) > 0 {
		within, err = r.contextOfID(ctx, w)
	}
	if err != nil {
		return nil, err
	}
	return r.complete(ctx, &record.Schema{ID: w.id}, found.Schema, within)
}

// complete gives a schema that has only its id the rest, with its references.
func (r *registry) complete(ctx context.Context, schema *record.Schema, found sr.Schema, within string) (*record.Schema, error) {
	schema.Type, schema.Text = found.Type.String(), found.Schema
	if err := r.addReferences(ctx, schema, found.References, within, map[sr.SchemaReference]bool{}); err != nil {
		return nil, fmt.Errorf("a reference of %s: %w", schema.ID.Describe(), err)
	}
	if same, _ := r.shared.Get(schema.ID); reflect.DeepEqual(same, schema) {
		return same, nil
	}
	r.shared.Put(schema.ID, schema, schema.Size())
	return schema, nil
}

// remembered returns neither a schema nor an error for an id that must be asked for.
func (r *registry) remembered(w wanted) (*record.Schema, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m, missed := r.misses[w]; missed && r.now().Before(m.until) {
		return nil, m.err
	}
	schema, _ := r.byID.Get(w)
	return schema, nil
}

// Package registry reads schemas from a registry that speaks Confluent's API.
package registry

import (
	"cmp"
	"context"
	"fmt"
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
	busy    chan struct{}
	servers []server // made on first use; the one that last answered is first
	named   *cache.Map[version, sr.SubjectSchema]

	mu     sync.Mutex
	byID   *cache.Map[int32, *record.Schema]
	misses map[int32]miss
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
		named: cache.New[version, sr.SubjectSchema](schemaMemory), byID: cache.New[int32, *record.Schema](schemaMemory),
		misses: map[int32]miss{},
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

func (r *registry) ByID(ctx context.Context, id int32) (*record.Schema, error) {
	if id < 0 {
		return nil, fault.UnusableSchema.Errorf("the message's schema id is %d, which no registry gives out", id)
	}
	if schema, err := r.remembered(id); schema != nil || err != nil {
		return schema, err
	}
	done, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if schema, err := r.remembered(id); schema != nil || err != nil {
		return schema, err
	}

	var found sr.Schema
	err = r.ask(ctx, fmt.Sprintf("schema id %d", id), func(client *sr.Client) (err error) {
		found, err = client.SchemaByID(ctx, int(id))
		return cmp.Or(err, checkAnswer(found))
	})
	if unknownID(err) {
		return nil, r.rememberMiss(id, fault.UnusableSchema.New(fault.Public(err.Error()))) // only an address and an id
	}
	if err != nil {
		return nil, err
	}
	return r.complete(ctx, id, found)
}

func (r *registry) Pinned(ctx context.Context) (*record.Schema, error) {
	if r.pinned.subject == "" {
		return nil, nil
	}
	done, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	found, err := r.byVersion(ctx, r.pinned)
	if err != nil {
		return nil, err
	}
	return r.complete(ctx, int32(found.ID), found.Schema)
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

// complete fetches a schema's references, and remembers the whole.
func (r *registry) complete(ctx context.Context, id int32, found sr.Schema) (*record.Schema, error) {
	schema := &record.Schema{ID: id, Type: found.Type.String(), Text: found.Schema}
	if err := r.addReferences(ctx, schema, found.References, map[sr.SchemaReference]bool{}); err != nil {
		return nil, fmt.Errorf("a reference of schema id %d: %w", id, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID.Put(id, schema, schema.Size())
	return schema, nil
}

func (r *registry) addReferences(ctx context.Context, to *record.Schema, references []sr.SchemaReference, seen map[sr.SchemaReference]bool) error {
	for _, reference := range references {
		if seen[reference] {
			continue
		}
		seen[reference] = true
		found, err := r.byVersion(ctx, version{reference.Subject, reference.Version})
		if err != nil {
			return err
		}
		if err := r.addReferences(ctx, to, found.References, seen); err != nil {
			return err
		}
		to.References = append(to.References, record.Reference{Name: reference.Name, Text: found.Schema.Schema})
	}
	return nil
}

// remembered returns neither a schema nor an error for an id that must be asked for.
func (r *registry) remembered(id int32) (*record.Schema, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m, missed := r.misses[id]; missed && r.now().Before(m.until) {
		return nil, m.err
	}
	schema, _ := r.byID.Get(id)
	return schema, nil
}

func (r *registry) rememberMiss(id int32, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.misses) >= maxMisses {
		clear(r.misses)
	}
	r.misses[id] = miss{err, r.now().Add(missLifetime)}
	return err
}

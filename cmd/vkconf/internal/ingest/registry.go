package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

const registryParameter = "schema_registry_url"

// registry returns nil if none is named.
func (g *guess) registry() (record.Registry, error) {
	settings := map[string]string{registryParameter: g.registryURL}
	for _, p := range g.spec.Parser.Params {
		settings[p.Name] = p.Value
	}
	if settings[registryParameter] == "" {
		return nil, nil
	}
	return g.open(settings)
}

// askRegistry chooses the parser by the type of the first schema that the registry knows.
func (g *guess) askRegistry(ctx context.Context) (name string, err error) {
	registry, err := g.registry()
	if registry == nil {
		return "", cmp.Or(err, errors.New("its messages have a schema id, as Avro and Protobuf do; name the registry with --schema-registry-url, "+
			"or if they are other binary data, give --parser KafkaParser to load each whole"))
	}
	for _, m := range g.sample {
		if !contentOf(m).BySchemaID {
			continue
		}
		var schema *record.Schema
		if schema, err = parser.SchemaOf(ctx, registry, parser.OfValue, m.value, m.metadata); schema != nil {
			name, _ = parser.ForSchema(schema)
		}
		if fault.Of(err) != fault.Record {
			break
		}
	}
	return name, err
}

// useRegistry names the registry for values that need it or have their types there, unless the parameters have the schema.
func (g *guess) useRegistry() {
	commonest, _ := g.contents()
	inMessages := parser.TraitsOf(commonest.Parser).NeedsSchema() && !commonest.LacksSchema
	switch traits := g.traits(); {
	case traits.NeedsSchema() && (inMessages || slices.ContainsFunc(traits.SchemaParameters, g.has)):
	case traits.NeedsSchema():
		g.nameRegistry()
	case traits.TypesFromRegistry && slices.ContainsFunc(g.sample, func(m message) bool { return parser.HasSchemaID(m.value, m.metadata) }):
		if g.nameRegistry(); g.registryURL == "" && !g.has(registryParameter) {
			g.note("The messages have a schema id. For their schema to decide the columns' types, give --schema-registry-url at the first run.")
		}
	}
}

func (g *guess) nameRegistry() {
	if param := registryParameter + "=" + quote(g.registryURL); g.registryURL != "" && !slices.Contains(g.params, param) {
		g.params = append(g.params, param)
	}
}

// studySchemas chooses the parameters that follow from the messages' schemas.
func (g *guess) studySchemas(ctx context.Context) error {
	if err := g.pinExternalID(); err != nil {
		return err
	}
	return g.chooseKeyBySchema(ctx)
}

// pinExternalID says which version external_schema is, so that the next one is rejected even after a restart.
func (g *guess) pinExternalID() error {
	const name = "external_schema_id"
	if _, given := g.param("external_schema"); !given || g.has(name) {
		return nil
	}
	if _, err := g.newParser(name + "=1"); err != nil {
		return nil //nolint:nilerr // the parser has no such parameter
	}
	counts := map[string]int{}
	for _, m := range g.sample {
		counts[parser.ExternalID(m.value, m.metadata)]++
	}
	if !few(counts[""], len(g.sample)) {
		return nil
	}
	delete(counts, "")
	ids := slices.Sorted(maps.Keys(counts))
	if len(ids) > 1 {
		return fmt.Errorf("its messages have several schemas (%.200s); say which one external_schema is with %s in --parser-parameters, "+
			"and the others will be kept as rejects", strings.Join(ids, ", "), name)
	}
	g.params = append(g.params, name+"="+quote(ids[0]))
	return nil
}

// chooseKeyBySchema sets key_format for keys that a registry's schema reads.
func (g *guess) chooseKeyBySchema(ctx context.Context) error {
	registry, err := g.registry()
	if registry == nil || g.has("key_format") || slices.ContainsFunc(g.traits().SchemaParameters, g.has) {
		return err
	}
	keyed := slices.DeleteFunc(slices.Clone(g.sample), func(m message) bool { return m.key == nil })
	if len(keyed) == 0 {
		return nil
	}
	newest := keyed[len(keyed)-1]
	schema, err := parser.SchemaOf(ctx, registry, parser.OfKey, newest.key, newest.metadata)
	if schema == nil {
		return ifTransient(err) // a binary number looks like a schema id too
	}
	name, keyFormat := parser.ForSchema(schema)
	if !parser.TraitsOf(name).NeedsSchema() && bytes.HasSuffix(newest.key, []byte("}")) || keyFormat == "avro" && name == g.callName() {
		return nil // it is read without being told
	}
	decoder, bad := parser.NewRegistryDecoder(registry), 0
	keyed = keyed[max(0, len(keyed)-20):]
	for _, m := range keyed {
		if text, err := decoder.JSON(ctx, parser.OfKey, m.key, m.metadata); ifTransient(err) != nil {
			return err
		} else if text == nil {
			bad++
		}
	}
	if few(bad, len(keyed)) {
		if g.params = append(g.params, "key_format="+quote(keyFormat)); parser.TraitsOf(name).NeedsSchema() {
			g.nameRegistry()
		}
	}
	return nil
}

func ifTransient(err error) error {
	if fault.Of(err) == fault.Transient {
		return err
	}
	return nil
}

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestEachOptionHasItsColumnAndFlags(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	declared := []string{"stream_microbatches.microbatch"}
	keys := map[string]bool{}
	for _, o := range pipeline.Options() {
		if o.Column != "" {
			declared = append(declared, string(o.Table())+"."+o.Column)
		}
		tool := objectTool(admin.Microbatch())
		if o.InLoadSpec {
			tool = objectTool(admin.LoadSpec())
		}
		starter := ingestTool()
		if o.For == pipeline.ForMirrors {
			starter = mirrorTool()
		}
		if tool.Flag(o.Flag) == nil || starter.Flag(o.Flag) == nil || keys[o.Key()] {
			t.Errorf("option %s lacks a flag, or repeats a key", o.Flag)
		}
		keys[o.Key()] = true
	}
	columns := strings.Fields(db.Query(`SELECT name || '.' || stream_config._option_columns(('stream_config.' || name)::regclass)
		FROM unnest('{stream_microbatches,stream_load_specs}'::text[]) AS name`))
	slices.Sort(columns)
	if slices.Sort(declared); !slices.Equal(declared, columns) {
		t.Errorf("the options have the columns\n%v\nand the schema has\n%v", declared, columns)
	}
}

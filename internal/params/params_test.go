package params

import (
	"fmt"
	"testing"

	"github.com/vkconf/vkconf/loadspec"
)

func TestReader(t *testing.T) {
	tests := []struct {
		name  string
		given []loadspec.Param
		want  string
	}{
		{"defaults", nil, "true 1 ms <nil>"},
		{"any case", []loadspec.Param{{Name: "flatten_maps", Value: "False"}, {Name: "unit", Value: "US"}}, "false 1 us <nil>"},
		{"near miss", []loadspec.Param{{Name: "flaten_map"}}, `true 1 ms P: unknown parameter "flaten_map"; did you mean flatten_maps?`},
		{"far miss", []loadspec.Param{{Name: "colour"}}, `true 1 ms P: unknown parameter "colour"; choose from flatten_maps, skip, unit`},
		{"bad boolean", []loadspec.Param{{Name: "flatten_maps", Value: "ja"}}, `true 1 ms P: flatten_maps must be true or false, not "ja"`},
		{"bad count", []loadspec.Param{{Name: "skip", Value: "-1"}}, `true 1 ms P: skip must be a whole number, zero or more, not "-1"`},
		{"bad choice", []loadspec.Param{{Name: "unit", Value: "h"}}, `true 1 ms P: unit must be one of 'ms', 'us', not "h"`},
		{"twice", []loadspec.Param{{Name: "skip", Value: "2"}, {Name: "skip", Value: "3"}}, "true 3 ms P: skip is given twice, with different values"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := Read(loadspec.Call{Name: "P", Params: tt.given})
			got := fmt.Sprintf("%v %v %v %v", r.Bool("flatten_maps", true), r.Count("skip", 1), r.Choice("unit", "ms", "ms", "us"), r.Finish())
			if got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

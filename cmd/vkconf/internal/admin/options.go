package admin

import (
	"slices"

	"github.com/vkconf/vkconf/pipeline"
)

// Options returns the flags that each set a column with a default, which are the object's keys in a YAML file.
func (o *Object) Options() (options []pipeline.Option) {
	for _, f := range o.Fields {
		if slices.Contains(o.Unsettable(), f.Flag) {
			options = append(options, pipeline.Option{
				Flag: f.Flag, Help: f.Help, Column: f.column, Parse: f.parse, EmptyIsNull: f.optional, Validated: f.checked, Allowed: f.allowed,
			})
		}
	}
	return options
}

package loader

import "strings"

// FilledType returns the type of a column that a load fills from the message or
// with the whole record, and so from no field. For any other name it returns "".
func FilledType(name string) string {
	if i := metadataNamed(name); i >= 0 {
		return metadataColumns[i].sqlType
	}
	if strings.EqualFold(name, wholeRecordColumn) {
		return "jsonb"
	}
	return ""
}

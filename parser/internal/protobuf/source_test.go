package protobuf_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

func TestOptionsNeedNoImport(t *testing.T) {
	const text = `syntax = "proto3"; option (confluent.file_meta) = {doc: "f"}; option php_generic_services = true;
		message M { option (confluent.message_meta).tags = "PII";
			int32 v = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}]}, (validate.rules).int32.gt = 0];
			enum E { option allow_alias = true; A = 0 [(confluent.enum_value_meta) = {doc: "a"}]; B = 0; } E e = 2; }`
	bound(t, ps{"external_schema": text}, "v e").Expect(t, "\x08\x07", "int:7 string:A")
}

func TestConfluentsBuiltInImports(t *testing.T) {
	for folder, files := range map[string]string{
		"confluent": "meta:Meta", "confluent/type": "decimal:Decimal variant:Variant",
		"google/type": "calendar_period:CalendarPeriod color:Color date:Date datetime:DateTime dayofweek:DayOfWeek decimal:Decimal expr:Expr fraction:Fraction " +
			"interval:Interval latlng:LatLng money:Money month:Month phone_number:PhoneNumber postal_address:PostalAddress quaternion:Quaternion timeofday:TimeOfDay",
		"google/protobuf": "any:Any api:Api descriptor:FileOptions duration:Duration empty:Empty field_mask:FieldMask source_context:SourceContext " +
			"struct:Struct timestamp:Timestamp type:Type wrappers:BoolValue",
	} {
		for pair := range strings.FieldsSeq(files) {
			file, name, _ := strings.Cut(pair, ":")
			text := `syntax = "proto3"; import "` + folder + "/" + file + `.proto";
				message M { int32 n = 1; optional ` + strings.ReplaceAll(folder, "/", ".") + "." + name + " v = 2; }"
			bound(t, ps{"external_schema": text}, "n v").Expect(t, "\x08\x01", "int:1 -")
		}
	}
}

func TestEdition2024(t *testing.T) {
	const text = `edition = "2024"; import option "custom.proto";
		option features.enforce_naming_style = STYLE_LEGACY; option features.default_symbol_visibility = LOCAL_ALL; option features.(pb.java).nest_in_file_class = YES;
		export message M { local enum E { A = 0; } int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; M m = 3 [features.message_encoding = DELIMITED]; }`
	bound(t, ps{"external_schema": text}, "a b m").Expect(t, "\x1b\x08\x01\x1c", `- int:0 nested:{"a":1,"b":0}`)
}

func TestDefaults(t *testing.T) {
	const text = `syntax = "proto2"; enum E { A = 0; B = 1; } message M { optional int32 id = 1;
		optional E e = 2 [default = B]; optional string s = 3 [default = "a\n"]; optional double d = 4 [default = -inf]; optional float f = 5 [default = 0.1];
		optional bool b = 6 [default = true]; optional sint32 z = 7 [default = -3]; optional int32 i = 8 [default = -3];
		optional uint64 u = 9 [default = 18446744073709551615]; optional bytes y = 10 [default = "\001"]; oneof o { int32 one = 11 [default = 1]; } }`
	b := bound(t, ps{"external_schema": text}, "e s d f b z i u y one")
	b.Expect(t, "\x08\x01", "string:B string:a\n float64:-Infinity float32:0.1 bool:true int:-3 int:-3 number:18446744073709551615 bytes:\x01 -")
	bound(t, ps{"external_schema": text}, "e s b").Expect(t, "\x10\x00\x1a\x00\x30\x00", "string:A string: bool:false")
}

func TestPartialDatesAndEmptyDecimals(t *testing.T) {
	text := source("google.type.Date v = 1; google.type.Decimal n = 2;")
	for value, want := range map[string][2]string{
		`{"year":2024,"month":3,"day":1}`: {"date:2024-03-01", "date"},
		`{}`:                              {"null", "date"},
		`{"year":2024,"month":3}`:         {"string:2024-03", "text"},
		`{"year":987}`:                    {"string:0987", "text"},
		`{"month":2,"day":29}`:            {"string:--02-29", "text"},
	} {
		b := bound(t, ps{"external_schema": text}, "v n")
		b.Expect(t, encode(t, text, `{"n":{},"v":`+value+"}"), want[0]+" string:0")
		if got := slices.Collect(b.Decoder.(record.Declarer).Declared())[0].Type.String(); got != want[1] {
			t.Errorf("%s is declared as %s, want %s", value, got, want[1])
		}
	}
	for _, value := range []string{`{"year":2024,"day":1}`, `{"month":3}`, `{"month":2,"day":30}`, `{"year":2024,"month":13}`, `{"year":-1}`} {
		bound(t, ps{"external_schema": text}, "v").Expect(t, encode(t, text, `{"v":`+value+"}"), "reject: out of range or incomplete")
	}
}

func TestGlueIsNamed(t *testing.T) {
	bound(t, ps{"external_schema": rich}, "id").Expect(t, "\x03\x00sixteen bytes...\x00\x08\x01", "reject: AWS Glue's header")
}

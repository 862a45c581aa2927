package parser_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
)

func TestSimilarNames(t *testing.T) {
	for key, column := range map[string]string{
		"unitPrice": "unit_price", "Unit Price": "unit_price", "unit-price": "unitPrice", "UNIT_PRICE": "Unit Price",
		"userID": "user_id", "HTTPStatus": "http_status", "addressLine1": "address_line_1", "größeCm": "größe_cm",
		strings.Repeat("É", 40): strings.Repeat("é", 31),
	} {
		if !parser.SimilarNames(key, column) {
			t.Errorf("%q is not similar to %q", key, column)
		}
	}
	for key, column := range map[string]string{
		"_id": "id", "__op": "op", "@timestamp": "timestamp", "price %": "price", "a.b": "a_b", "-x": "_x",
		"unitprice": "unit_price", "user_id": "use_rid", "price_1_2": "price_12", strings.Repeat("a", 63): strings.Repeat("a", 62),
	} {
		if parser.SimilarNames(key, column) {
			t.Errorf("%q is similar to %q", key, column)
		}
	}
}

func TestSimilarKeysNeverShareAFieldSilently(t *testing.T) {
	long := strings.Repeat("q", 63)
	fields := formattest.Fields("unit_price home_address.zip_code " + long + " two_ways twoWays")
	for i := range fields {
		fields[i].TakesSimilar = true
	}
	for _, c := range []struct{ message, want, leftOut string }{
		{`{"unitPrice":1,"homeAddress":{"zipCode":2},"` + long + `?":3}`, "number:1 number:2 number:3 - -", ""},
		{`{"unitPrice":1,"unit_price":2}`, "number:2 - - - -", "unitPrice"},
		{`{"unit_price":null,"unitPrice":1}`, "null - - - -", "unitPrice"},
		{`{"unitPrice":1,"UNIT_PRICE":2}`, "number:2 - - - -", "unitPrice"},
		{`{"UNIT_PRICE":2,"unitPrice":1}`, "number:2 - - - -", "unitPrice"},
		{`{"unitPrice":1,"unit price":2,"UNIT_PRICE":3}`, "number:3 - - - -", "unitPrice,unit price"},
		{`{"unitPrice":1,"unit price":2}`, `reject: keys "unitPrice" and "unit price" both match column "unit_price"`, ""},
		{`{"` + long + `a":1,"` + long + `b":2}`, "reject: both match column", ""},
		{`{"two ways":1}`, "reject: matches no column", ""},
	} {
		b := formattest.Bind(t, jsonParser, nil, nil, fields)
		leftOut := b.LeftOut()
		if b.Expect(t, c.message, c.want); strings.Join(slices.Compact(*leftOut), ",") != c.leftOut {
			t.Errorf("%s left out %q, want %q", c.message, *leftOut, c.leftOut)
		}
	}
	b := formattest.Bind(t, "FCSVPARSER", nil, ps{"header": "true"}, fields)
	b.Expect(t, "Unit Price\n5", "text:5 - - - -")
	b.ExpectNoAllocation(t, []byte("Unit Price\n5"))
}

func TestLookalikesOfJSONAreNamed(t *testing.T) {
	b := bound(t, jsonParser, nil, "a")
	for message, want := range map[string]string{
		`"{\"a\":1}"`:       "JSON twice",
		`"[\n {\"a\":1}]"`:  "JSON twice",
		`  {`:               "one line of a JSON file",
		`    "a": 1,`:       "one line of a JSON file",
		`  },`:              "one line of a JSON file",
		`{"a":1},`:          "one line of a JSON file",
		"cpu,host=a a=1 17": "InfluxDB's line protocol",
	} {
		b.Expect(t, message, "reject: "+want)
	}
}

func TestSkipPattern(t *testing.T) {
	const pattern = `^(?:sep=,|Sales,|Total,\d+)$`
	bound(t, "FCSVPARSER", ps{"header": "true", "skip_pattern": pattern}, "n name").
		Expect(t, "\ufeffsep=,\r\nSales,\r\n\r\nname,n\r\nSales,1\r\n\"x\nTotal,2\",2\r\nTotal,3", "text:1 text:Sales", "text:2 text:x\nTotal,2")
	bound(t, "FDELIMITEDPARSER", ps{"delimiter": ",", "skip_pattern": pattern}, "name n").Expect(t, "Total,3\n")
	comments := bound(t, "FCSVPARSER", ps{"skip_pattern": "^#"}, "a b")
	comments.Expect(t, "# in,\"two\nlines\"\n# a \"b\n1,2", "text:1 text:2")
	comments.Expect(t, "# sizes,\"inches\n1,2\n3,4", "reject: quote")
	bound(t, "FCSVPARSER", nil, "a b").Expect(t, "1,'a, b'", "reject: enclosed_by=''''")
}

package ingest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// given is what the user's flags say.
type given struct {
	Columns, Filters, Parser, ParserParameters string
	Write                                      loadspec.Write
}

// newGuess takes each text as a message, with any key before keyEnd.
func newGuess(t *testing.T, flags given, messages ...string) *guess {
	t.Helper()
	stored := loadspec.Stored{Columns: flags.Columns, Filters: flags.Filters, Parser: flags.Parser, ParserParameters: flags.ParserParameters}
	spec, err := stored.Spec()
	if err != nil {
		t.Fatal(err)
	}
	spec.Write = flags.Write
	g := &guess{given: stored, spec: spec, parserGiven: flags.Parser != "", open: registry.Opener(nil)}
	for i, text := range messages {
		m := message{value: []byte(text), opens: i == 0}
		if key, value, found := strings.Cut(text, keyEnd); found {
			m.key, m.value = []byte(key), []byte(value)
		}
		g.sample = append(g.sample, m)
	}
	return g
}

const keyEnd = " => "

// outcome spells the load spec and the table, which it tries on the sample; or else the refusal.
func outcome(t *testing.T, db *sandboxtest.Database, g *guess) string {
	d, err := workOut(t, g)
	if err != nil {
		return "refused: " + err.Error()
	}
	tx, err := db.Conn.Begin(t.Context())
	check(t, err)
	defer pg.Rollback(t.Context(), tx)
	if result := loadSample(t, tx, g, d); result.Loaded == 0 || result.Rejected > result.Loaded {
		t.Errorf("%+v: %v", result.Counts, result.Rejects)
	}
	var columns []string
	for _, c := range d.columns {
		columns = append(columns, c.name+" "+c.sqlType)
	}
	if d.key != nil {
		columns = append(columns, fmt.Sprint("key ", d.key))
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s(%s): %s", g.filters, g.parser, g.parameters(), strings.Join(columns, ", ")))
}

func expect(t *testing.T, db *sandboxtest.Database, g *guess, want string) {
	t.Helper()
	got := outcome(t, db, g)
	if advice, refusal := strings.CutPrefix(want, "refused: "); got != want && (!refusal || !strings.HasPrefix(got, "refused: ") || !strings.Contains(got, advice)) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

type m = []string

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

const (
	rowSchema = `{"type":"struct","field":"after","fields":[{"field":"id","type":"int32"},{"field":"f","type":"double"},{"field":"s","type":"string"},
		{"field":"n","type":"int64","optional":true},{"field":"d","type":"int32","name":"io.debezium.time.Date"},
		{"field":"p","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
		{"field":"z","type":"string","name":"io.debezium.time.ZonedTimestamp"},{"field":"j","type":"string","name":"io.debezium.data.Json"},
		{"field":"t","type":"int64","name":"io.debezium.time.MicroTime"},{"field":"a","type":"array","items":{"type":"int8"}}]}`
	rowPayload = `{"id":1,"f":2,"s":"2024-01-02","n":null,"d":19000,"p":"BNI=","z":null,"j":"{}","t":90000000000,"a":null}`
	rowColumns = "id bigint, f double precision, s text, n bigint, d date, p numeric, z timestamptz, j jsonb, t interval"
	shardA     = `{"a":1,"__dbz__physicalTableIdentifier":"db.a"}` + keyEnd
	shardB     = `{"a":1,"__dbz__physicalTableIdentifier":"db.b"}` + keyEnd
	position   = ", kafka_topic text, kafka_partition integer, kafka_offset bigint, "
	event      = `{"op":"c","source":{},"before":null,"after":{"a":1,"b":2,"at":"2024-01-02T03:04:05Z"}}`
)

func changeOf(fields string) string {
	return `{"id":1}` + keyEnd + `{"op":"c","source":{},"after":{"id":1,` + fields + `}}`
}

func TestGuess(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	long := strings.Repeat("é", 32)
	for name, c := range map[string]struct {
		given    given
		messages m
		want     string
	}{
		"JSON's types": {given{}, m{
			`{"i":1,"n":1,"big":9000000000000000000,"epoch":1700000000,"digits":"123","b":true,"null":null,"o":{},"mixed":1,"any":[1]}`,
			`{"n":1.0,"mixed":"a","any":"a","at":"2024-01-02T03:04:05+01:00","day":"2024-01-02","noday":"2024-02-30","dmy":"31/01/2024"}`,
		}, "KafkaJSONParser(date_order='dmy'): i bigint, n numeric, big numeric, epoch bigint, digits bigint, b boolean, null text, o jsonb, mixed text, any jsonb, " +
			"at timestamptz, day date, noday text, dmy date"},
		"JSON's framings":  {given{}, m{"\xef\xbb\xbf [{\"a\":1},{\"b\":2}]", `{"c":1} {"d":1}`, "\x00\x00\x00\x00\x07{\"e\":1}", "[]", ""}, "KafkaJSONParser(): a bigint, b bigint, c bigint, d bigint, e bigint"},
		"a few bad ones":   {given{}, m{"oops", `{"a":1}`, `{"a":2}`, `{"a":"x","b":`, `{"a":"\u0000"}`, `{"a":3}`}, "KafkaJSONParser(): a bigint"},
		"gzip":             {given{}, m{zipped(`{"a":1}`)}, "FILTER GZip() KafkaJSONParser(): a bigint"},
		"UTF-16":           {given{}, m{"\xff\xfe1\x00|\x00a\x00"}, "FILTER Iconverter(from_encoding='UTF-16') FCSVPARSER(delimiter='|'): c1 bigint, c2 text"},
		"names":            {given{}, m{`{"userId":1,"id":1,"ID":"a","xmin":1,"order":1,"a b":1}`}, "KafkaJSONParser(): userid bigint, id bigint, ID text, XMIN bigint, order bigint, a b bigint"},
		"impossible names": {given{}, m{`{"Kafka_Offset":1,"` + long + `":1,"\u001b":1}`}, "KafkaJSONParser(): __raw__ jsonb, field_kafka_offset text GENERATED ALWAYS AS (__raw__ ->> E'Kafka_Offset') STORED, " + "field_" + strings.Repeat("_", 32) + " text GENERATED ALWAYS AS (__raw__ ->> E'" + long + "') STORED"},
		"listed columns":   {given{Columns: "b, kafka_offset, c"}, m{`{"a":1,"B":true}`}, "KafkaJSONParser(): b boolean, kafka_offset bigint, c text"},
		"an expression":    {given{Columns: "a AS 1"}, m{`{"a":1}`}, "refused: create the table first"},
		"a start point":    {given{ParserParameters: "start_point=rows"}, m{`{"rows":[{"a":1}]}`}, "KafkaJSONParser(start_point=rows): a bigint"},
		"an upsert":        {given{Write: loadspec.Write{Mode: "upsert", Key: []string{"kafka_key"}}}, m{"k" + keyEnd + `{"a":1}`}, "KafkaJSONParser(): a bigint, kafka_key text" + position + "key [kafka_key]"},

		"Connect":                  {given{}, m{`{"schema":` + rowSchema + `,"payload":` + rowPayload + `}`}, "KafkaJSONParser(envelope='connect'): " + rowColumns + ", a jsonb"},
		"Connect, by half":         {given{}, m{`{"schema":null,"payload":{"a":1}}`, `{"a":1}`}, "refused: envelope='connect'"},
		"not Connect":              {given{}, m{`{"schema":"v1","payload":{"a":1}}`}, "KafkaJSONParser(): schema text, payload jsonb"},
		"Debezium":                 {given{}, m{`{"b":2,"a":1}` + keyEnd + event, `{"b":2,"a":1}` + keyEnd}, "KafkaJSONParser(envelope='debezium'): a bigint, b bigint, at timestamptz" + position + "key [b a]"},
		"Debezium with a schema":   {given{}, m{`{"schema":{},"payload":{"id":1}}` + keyEnd + `{"schema":{"type":"struct","fields":[` + rowSchema + `]},"payload":{"op":"r","source":{},"after":` + rowPayload + `}}`}, "KafkaJSONParser(envelope='debezium'): " + rowColumns + ", a bigint[]" + position + "key [id]"},
		"Debezium, unwrapped":      {given{}, m{`{"a":1}` + keyEnd + `{"a":1,"__deleted":"false"}`}, "KafkaJSONParser(envelope='debezium'): a bigint" + position + "key [a]"},
		"shards":                   {given{}, m{shardA + event, shardB + event}, "KafkaJSONParser(envelope='debezium'): a bigint, b bigint, at timestamptz, __dbz__physicaltableidentifier text" + position + "key [a __dbz__physicaltableidentifier]"},
		"shards, and another key":  {given{Write: loadspec.Write{Key: []string{"a"}}}, m{shardA + event}, "refused: add that to --key-columns"},
		"shards, and a list":       {given{Columns: "a, b"}, m{shardA + event}, "refused: add that to --target-columns"},
		"a version column":         {given{Write: loadspec.Write{Version: "b"}}, m{`{"a":1}` + keyEnd + event}, "KafkaJSONParser(envelope='debezium'): a bigint, b bigint, at timestamptz, key [a]"},
		"an offset as the version": {given{Write: loadspec.Write{Mode: "upsert", Version: "kafka_offset"}}, m{`{"a":1}` + keyEnd + `{"a":1}`}, "KafkaJSONParser(): a bigint" + position + "key [a]"},
		"repeats ignored":          {given{Write: loadspec.Write{Mode: "ignore"}}, m{`{"a":1}` + keyEnd + `{"a":1}`}, "KafkaJSONParser(): a bigint, key [a]"},
		"Debezium with no key":     {given{}, m{event, "7" + keyEnd + event}, "refused: --key-columns"},
		"Debezium, appended":       {given{Write: loadspec.Write{Mode: "append"}}, m{event}, "KafkaJSONParser(envelope='debezium'): a bigint, b bigint, at timestamptz"},
		"Debezium, declined":       {given{ParserParameters: "envelope=none"}, m{event}, "KafkaJSONParser(envelope=none): op text, source jsonb, before text, after jsonb"},
		"text's types":             {given{}, m{`1|1.5|007|+4412|555-1234|TRUE||2024-01-02|2024-01-02 03:04|C:\new|12e4`, `-2|2|1|1|1|false||2024-01-03|2024-01-02 04:05|x|1`}, "FCSVPARSER(delimiter='|'): c1 bigint, c2 numeric, c3 text, c4 text, c5 text, c6 boolean, c7 text, c8 date, c9 timestamptz, c10 text, c11 text"},
		"tabs with commas":         {given{}, m{"1\tDoe, Jo\t2", "2\tRoe, Al\t3"}, `FCSVPARSER(delimiter=E'\t'): c1 bigint, c2 text, c3 bigint`},
		"a semicolon in quotes":    {given{}, m{`1,"b;c"`, `2,"e;f"`}, "FCSVPARSER(delimiter=','): c1 bigint, c2 text"},
		"quotes that are data":     {given{}, m{`1|"a" b`, `2|5" disk`}, "FDELIMITEDPARSER(delimiter='|'): c1 bigint, c2 text"},
		"one quote never closed":   {given{}, m{`1,"a"`, `2,"b`, `3,c`}, "FCSVPARSER(delimiter=','): c1 bigint, c2 text"},
		"escaped quotes":           {given{}, m{`1,"a\"b"`}, "FCSVPARSER(delimiter=',',type='traditional'): c1 bigint, c2 text"},
		"escapes and backslashes":  {given{}, m{`1,"a\"b"`, `2,"C:\new"`, `3,c`}, "FCSVPARSER(delimiter=','): c1 bigint, c2 text"},
		"two ways to split":        {given{}, m{"a,b;c"}, "refused: delimiter=';'"},
		"one price among words":    {given{}, m{"1;Jo;Bonn;DE;1,50", "2;Al;Rome;IT;2,00"}, "FCSVPARSER(delimiter=';',decimal_separator=','): c1 bigint, c2 text, c3 text, c4 text, c5 numeric"},
		"a list of numbers":        {given{}, m{"a|1,2,3", "b|4,5,6"}, "refused: two ways"},
		"prose":                    {given{}, m{"[INFO] up", "[WARN] down, again"}, "refused: --parser KafkaParser"},
		"whole messages":           {given{Parser: "KafkaParser"}, m{"up", "down"}, "KafkaParser(): message text"},
		"whole bytes":              {given{Parser: "KafkaParser"}, m{"up", "\xff"}, "KafkaParser(): message bytea"},
		"a pattern":                {given{Parser: "FREGEXPARSER", ParserParameters: `pattern='(?<n>\d+) (?<w>.*)'`}, m{"1 a"}, `FREGEXPARSER(pattern='(?<n>\d+) (?<w>.*)'): n bigint, w text`},
		"DELIMITED":                {given{Parser: "DELIMITED", Filters: "DELIMITER ':'", Columns: "n, zip"}, m{"1:12345"}, "DELIMITER ':' DELIMITED(): n bigint, zip text"},
		"fixed widths":             {given{Parser: "FIXEDWIDTH COLSIZES (1, 2)"}, m{"1ab"}, "FIXEDWIDTH COLSIZES (1, 2)(): c1 bigint, c2 text"},
		"too few names":            {given{Columns: "a"}, m{"1,2"}, "refused: 2 fields"},
		"short lines":              {given{ParserParameters: "delimiter=',',trailing_nullcols=true"}, m{"1", "1", "1,a"}, "FCSVPARSER(delimiter=',',trailing_nullcols=true): c1 bigint, c2 text"},

		"a header in each":       {given{}, m{"\xef\xbb\xbfId,Phone\r\n1,555\r\n\r\n", "Id,Phone,more\n2,556,a"}, "FCSVPARSER(delimiter=',',header=true): id bigint, phone text, more text"},
		"a header over words":    {given{}, m{"a,2024\nx,y", "a,2024\nz,w"}, "FCSVPARSER(delimiter=',',header=true): a text, 2024 text"},
		"a header or not":        {given{}, m{"a,b\nx,y"}, "refused: header=true or header=false"},
		"perhaps only a header":  {given{}, m{"a,b"}, "refused: header=true or header=false"},
		"a NUL in text":          {given{}, m{"1,padded\x00\n2,fine"}, "FCSVPARSER(delimiter=','): c1 bigint, c2 text"},
		"a header, as told":      {given{ParserParameters: "header=true"}, m{"a,b\nx,y"}, "FCSVPARSER(delimiter=',',header=true): a text, b text"},
		"a header once":          {given{}, m{"id;name", "1;a", "2;b"}, "FCSVPARSER(delimiter=';',header_names='id,name'): id bigint, name text"},
		"no header but a gap":    {given{}, m{"jo,n/a", "al,1", "ed,2"}, "FCSVPARSER(delimiter=','): c1 text, c2 text"},
		"a header that repeats":  {given{}, m{",n,n,m,\n0,1,a,2,"}, "FCSVPARSER(delimiter=',',header=true): c1 bigint, n bigint, n_3 text, m bigint"},
		"a row above the header": {given{}, m{"Report,1,2\nid,n,m\n1,2,3\n2,3,4\n3,4,5"}, "refused: line 2"},
		"once, over words":       {given{}, m{"name,city", "Jo,Bonn", "Al,Rome"}, "refused: header_names"},
		"words, as told":         {given{ParserParameters: "header_names='name,city'"}, m{"Jo,Bonn", "Al,Rome"}, "FCSVPARSER(delimiter=',',header_names='name,city'): name text, city text"},
		"words with no header":   {given{ParserParameters: "header=false"}, m{"Jo,Bonn", "Al,Rome"}, "FCSVPARSER(delimiter=',',header=false): c1 text, c2 text"},
		"a second file":          {given{}, m{"id,n", "1,2", "id,n", "3,4", "5,6"}, "FCSVPARSER(delimiter=',',header_names='id,n'): id bigint, n bigint"},
		"a second layout":        {given{}, m{"id,n", "1,2", "n,id", "4,3", "6,5"}, "refused: two headers"},
		"not in each, as told":   {given{ParserParameters: "header=true,header_names='a,b'"}, m{"id,n", "1,2", "3,4"}, "refused: only one line"},
		"codes":                  {given{}, m{"EAN,mean,bar_code\n1,2,3"}, "FCSVPARSER(delimiter=',',header=true): ean text, mean bigint, bar_code text"},

		"a header of years":      {given{}, m{"country,2022,2023,2024", "DE,1,2,3", "FR,4.5,5,6"}, "refused: header_names='country,2022,2023,2024'"},
		"years, in one message":  {given{}, m{"country,2022,2023,2024\nDE,1,2,3"}, "refused: header=true"},
		"years, as told":         {given{ParserParameters: "header_names='country,2022'"}, m{"country,2022", "DE,1", "FR,2"}, "FCSVPARSER(delimiter=',',header_names='country,2022'): country text, 2022 bigint"},
		"a header of days":       {given{}, m{"shop;2024-01-01;2024-01-02", "a;1;2"}, "refused: may be a header"},
		"a header of quarters":   {given{}, m{"shop,2024Q1,2024Q2", "a,1,2"}, "refused: may be a header"},
		"a header that counts":   {given{}, m{"0,1,2", "5,3,8"}, "refused: may be a header"},
		"years that are values":  {given{}, m{"Jo,1990,2010", "Al,1985,2001"}, "FCSVPARSER(delimiter=','): c1 text, c2 bigint, c3 bigint"},
		"a header of age groups": {given{}, m{"region,0-17,18-64,65+", "a,1,2,3", "b,4,5,6"}, "refused: may be a header"},
		"a header of percents":   {given{}, m{"size,10%,50%", "a,1,2", "b,4,6"}, "refused: may be a header"},
		"years over years":       {given{}, m{"country,2022,2023", "FR,1950,2010", "DE,1999,2001"}, "refused: may be a header"},
		"a renamed header":       {given{}, m{"id,price,qty", "1,2,3", "4,5,6", "7,8,9", "key,count,cost", "2,5,9"}, "refused: two headers"},
		"a log":                  {given{}, m{"2024-03-01 10:00:00,123 INFO up"}, "refused: look like a log"},
		"a log with commas":      {given{}, m{"Mar  1 10:00:00 host cron: job done, all well"}, "refused: look like a log"},
		"milliseconds":           {given{}, m{"2024-03-01 10:00:00,123,up", "2024-03-01 10:00:01,007,up"}, "refused: look like a log"},
		"a number after a time":  {given{}, m{"2024-03-01 10:00:00,200,GET", "2024-03-01 10:00:01,404,GET"}, "FCSVPARSER(delimiter=','): c1 timestamptz, c2 bigint, c3 text"},
		"a null of MySQL's":      {given{}, m{"1\t2", "2\t\\N"}, `refused: null='\N'`},
		"that null, as told":     {given{ParserParameters: `null='\N'`}, m{"1,2", `2,\N`}, `FCSVPARSER(delimiter=',',null='\N'): c1 bigint, c2 bigint`},
		"dates, some with times": {given{}, m{"1,2024-01-02", "2,2024-01-02 10:00"}, "FCSVPARSER(delimiter=','): c1 bigint, c2 text"},

		"Debezium's decimal":       {given{}, m{changeOf(`"price":"A+g="`)}, `refused: "price" may be a decimal`},
		"a decimal with no signs":  {given{}, m{changeOf(`"v":"AeJA"`)}, `refused: "v" may be a decimal`},
		"a decimal with its scale": {given{}, m{changeOf(`"v":[{"scale":2,"value":"A+g="}]`)}, `refused: "v" may hold`},
		"a decimal like a word":    {given{}, m{changeOf(`"v":"AQID"`)}, `refused: "v" may be a decimal`},
		"words like decimals":      {given{}, slices.Repeat(m{changeOf(`"v":"PAID"`)}, 5), "KafkaJSONParser(envelope='debezium'): id bigint, v text" + position + "key [id]"},
		"Debezium's date":          {given{}, m{changeOf(`"v":19783`)}, `refused: "v" may be a date`},
		"a date of 1970":           {given{}, m{changeOf(`"born":5`)}, "refused: --table"},
		"Debezium's null":          {given{}, m{changeOf(`"v":null`)}, "refused: always null"},
		"Debezium's plain values":  {given{}, m{changeOf(`"userId":19783,"n":3,"v":"gone","w":"a+b=","x":2000`), changeOf(`"w":"a b","x":0.5`)}, "KafkaJSONParser(envelope='debezium'): id bigint, userid bigint, n bigint, v text, w text, x numeric" + position + "key [id]"},

		"decimal commas":     {given{}, m{"1;2,5;1,234;1.234", "2;3;5,678;5"}, "FCSVPARSER(delimiter=';',decimal_separator=','): c1 bigint, c2 numeric, c3 numeric, c4 text"},
		"perhaps thousands":  {given{}, m{"1|1,234|2.5"}, "FCSVPARSER(delimiter='|'): c1 bigint, c2 text, c3 numeric"},
		"perhaps thousands.": {given{}, m{"a;1.234"}, "FCSVPARSER(delimiter=';'): c1 text, c2 text"},
		"days first":         {given{}, m{"31.01.2024,01.02.2024 10:00"}, "FCSVPARSER(delimiter=',',date_order='dmy'): c1 date, c2 timestamptz"},
		"months first":       {given{}, m{"a,1/31/2024", "b,1/2/2024"}, "FCSVPARSER(delimiter=',',date_order='mdy'): c1 text, c2 date"},
		"either first":       {given{}, m{"a,01/02/2024"}, "FCSVPARSER(delimiter=','): c1 text, c2 text"},
		"each first":         {given{}, m{"31/01/2024,01/31/2024"}, "FCSVPARSER(delimiter=','): c1 text, c2 text"},
		"first, as told":     {given{ParserParameters: "date_order=dmy"}, m{"a,01/02/2024"}, "FCSVPARSER(delimiter=',',date_order=dmy): c1 text, c2 date"},

		"nothing":        {given{}, m{""}, "refused: --table"},
		"mixed":          {given{}, m{`{"a":1}`, "1,2"}, "refused: (1 JSON, 1 text); choose with --parser"},
		"mixed, as told": {given{Parser: "KafkaJSONParser"}, m{`{"a":1}`, "1,2"}, "KafkaJSONParser(): a bigint"},
		"wrongly told":   {given{Parser: "KafkaJSONParser"}, m{"1,2"}, "refused: cannot read 1 of 1"},
		"Python's dicts": {given{}, m{`{'a': 1, 'b': 2}`}, "refused: in brackets"},
		"arrays":         {given{}, m{`[1,2,"a"]`}, "refused: in brackets"},
		"XML":            {given{}, m{"<a>b, c</a>\n"}, "refused: in brackets"},
		"tags, as told":  {given{Parser: "FCSVPARSER"}, m{"[a],1,[b]"}, "FCSVPARSER(delimiter=','): c1 text, c2 bigint, c3 text"},
		"Latin-1":        {given{}, m{"1,K\xf6ln"}, "refused: Iconverter"},
		"binary":         {given{}, m{"\x08\x96\x01"}, "KafkaParser(): message bytea"},
		"no registry":    {given{}, m{"\x00\x00\x00\x00\x01\x02"}, "refused: --schema-registry-url"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, db, newGuess(t, c.given, c.messages...), c.want) })
	}
}

func TestFieldsOfKeysAndStrings(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	upsert := func(key ...string) given { return given{Write: loadspec.Write{Mode: "upsert", Key: key}} }
	for name, c := range map[string]struct {
		given    given
		messages m
		want     string
	}{
		"only in the key":   {given{}, m{`{"Id":1,"a b":true,"v":1} => {"v":"a"}`, `{"v":"b"}`}, `KafkaJSONParser(key_fields='Id,"a b"'): id bigint, a b boolean, v text`},
		"for an upsert":     {upsert(), m{`{"id":1} => {"v":"a"}`}, "KafkaJSONParser(key_fields='id'): id bigint, v text" + position + "key [id]"},
		"a plain key":       {upsert("id"), m{`7 => {"v":"a"}`}, "KafkaJSONParser(key_fields='id'): id bigint, v text" + position + "key [id]"},
		"an array":          {upsert("id"), m{`["k"] => {"v":"a"}`}, "KafkaJSONParser(key_format='json',key_fields='id'): id text, v text" + position + "key [id]"},
		"no key":            {upsert("id"), m{`{"v":"a"}`}, "refused: not a field"},
		"a quoted key":      {upsert("id"), m{`"k" => {"id":"k"}`}, "KafkaJSONParser(key_format='json'): id text" + position + "key [id]"},
		"quotes in the row": {upsert("id"), m{`"k" => {"id":"\"k\""}`}, "KafkaJSONParser(): id text" + position + "key [id]"},
		"not listed":        {given{Columns: "v"}, m{`{"id":1} => {"v":"a"}`}, "KafkaJSONParser(): v text"},
		"no key fields":     {given{ParserParameters: "key_fields=''"}, m{`{"id":1} => {"v":"a"}`}, "KafkaJSONParser(key_fields=''): v text"},
		"a key's schema": {given{}, m{`{"schema":{"type":"struct","fields":[{"field":"id","type":"string"}]},"payload":{"id":"7"}} => {"schema":null,"payload":{"v":1}}`},
			"KafkaJSONParser(envelope='connect',key_fields='id'): id text, v bigint"},

		"numbers in strings": {given{}, m{`{"n":"12","p":"1.50","code":"007","zip":"10115"}`, `{"n":3}`}, "KafkaJSONParser(): n bigint, p numeric, code text, zip text"},
		"decimal commas":     {given{}, m{`{"p":"1,50","n":2.5}`}, "KafkaJSONParser(decimal_separator=','): p numeric, n numeric"},
		"days first":         {given{}, m{`{"d":"15/03/2024","at":"01.02.2024 10:00"}`}, "KafkaJSONParser(date_order='dmy'): d date, at timestamptz"},
		"either first":       {given{}, m{`{"d":"01/03/2024"}`}, "KafkaJSONParser(): d text"},
		"a source's strings": {given{}, m{changeOf(`"s":"12345","d":"15/03/2024"`)}, "KafkaJSONParser(envelope='debezium'): id bigint, s text, d text" + position + "key [id]"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, db, newGuess(t, c.given, c.messages...), c.want) })
	}
}

func TestDeclaredTypesThatValuesDoNotShow(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	const fields = `{"field":"id","type":"string","name":"io.debezium.data.Uuid"},{"field":"i","type":"int64","name":"io.debezium.time.MicroDuration"},
		{"field":"b","type":"bytes"},{"field":"bits","type":"bytes","name":"io.debezium.data.Bits","parameters":{"length":"3"}},
		{"field":"h","type":"string","name":"io.debezium.data.Json","parameters":{"__debezium.source.column.type":"HSTORE"}},
		{"field":"l","type":"string","name":"io.debezium.data.Ltree"},{"field":"v","type":"array","items":{"type":"double"},"name":"io.debezium.data.DoubleVector"},
		{"field":"g","type":"struct","name":"io.debezium.data.geometry.Geometry","fields":[{"field":"wkb","type":"bytes"},{"field":"srid","type":"int32"}]}`
	const event = `{"schema":{"type":"struct","fields":[{"field":"source","type":"struct","name":"io.debezium.connector.postgresql.Source"},
		{"field":"after","type":"struct","fields":[` + fields + `]}]},"payload":{"op":"c","source":{},"after":{"id":"00000000-0000-0000-0000-000000000001",
		"i":60000000,"b":"XHg0MQ==","bits":"BQ==","h":"{\"a\":\"1\"}","l":"a.b","v":[1.5],"g":{"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAABA","srid":4326}}}}`
	const point = `{"wkb": "\\x0101000000000000000000f03f0000000000000040", "srid": 4326}`
	for _, c := range []struct {
		extensions []string
		want       string
	}{
		{nil, `uuid 00:01:00 interval 5c783431 101 {"a": "1"} a.b text [1.5] ` + point},
		{[]string{"hstore", "ltree"}, `uuid 00:01:00 interval 5c783431 101 "a"=>"1" a.b ltree [1.5] ` + point},
	} {
		for _, name := range c.extensions {
			db.Exec("CREATE EXTENSION " + name)
		}
		g := newGuess(t, given{Write: loadspec.Write{Mode: "append"}}, event)
		tx, err := db.Conn.Begin(t.Context())
		check(t, err)
		g.inference.Extensions, err = sink.ExtensionTypes(t.Context(), tx)
		check(t, err)
		d, err := workOut(t, g)
		check(t, err)
		result := loadSample(t, tx, g, d)
		var got string
		err = tx.QueryRow(t.Context(), "SELECT concat_ws(' ', pg_typeof(id), i, pg_typeof(i), encode(b, 'hex'), bits, h, l, pg_typeof(l), v, g) FROM t").Scan(&got)
		if pg.Rollback(t.Context(), tx); err != nil || got != c.want {
			t.Errorf("\n got %s (%v, %v)\nwant %s", got, err, result.Rejects, c.want)
		}
	}
}

func TestBinaryMessagesLoadWhole(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	random := rand.NewChaCha8([32]byte{})
	ciphertexts := func(prefix string, size int) (messages m) {
		for range 200 {
			b := make([]byte, size)
			_, _ = random.Read(b)
			messages = append(messages, prefix+string(b))
		}
		return messages
	}
	const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
	for name, messages := range map[string]m{
		"short ciphertext":     ciphertexts("", 16),
		"with a version of 0":  ciphertexts("\x00", 32),
		"with a version of 1":  ciphertexts("\x01", 32),
		"some that look alike": {png, `\x4142`, "plain", "\x00\x00\x00\x00\x01\x02", "\xff\xd8\xff\xe0\x00\x10JFIF", "\xff\xfea\x00"},
		"an archive":           {zipped("name" + strings.Repeat("\x00", 96) + "ustar")},
		"a video":              {"\x00\x00\x00\x10ftypmp42\x00\x00\x00\x00"},
		"a PDF in ASCII":       {"%PDF-1.4\n1 0 obj"},
		"valid UTF-8":          {"\x08\x01\x12\x01a"},
		"big-endian numbers":   {"\x00\x00\x00\x00\x00\x00\x00\x07"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuess(t, given{}, messages...)
			d, err := workOut(t, g)
			check(t, err)
			tx, err := db.Conn.Begin(t.Context())
			check(t, err)
			defer pg.Rollback(t.Context(), tx)
			loadSample(t, tx, g, d)
			var stored [][]byte
			check(t, tx.QueryRow(t.Context(), "SELECT array_agg(message || ''::bytea) FROM t").Scan(&stored))
			if !slices.EqualFunc(stored, messages, func(b []byte, sent string) bool { return string(b) == sent }) || !strings.Contains(g.notes[0], "loaded whole") {
				t.Errorf("stored %q, with the notes %q", stored, g.notes)
			}
		})
	}
}

func TestKeysThatAreDataGetNoColumns(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	var messages m
	for i := range 2 * maxFields {
		messages = append(messages, fmt.Sprintf(`{"id":1,"user%d":1}`, i))
	}
	expect(t, db, newGuess(t, given{}, messages...), "KafkaJSONParser(): id bigint, __raw__ jsonb")
}

func TestSchemasGiveTheTypes(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	const row = `{"type":"record","name":"r","fields":[{"name":"id","type":"int"},{"name":"s","type":"string"},
		{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},{"name":"u","type":["null","int","double"]},
		{"name":"b","type":["null","bytes"]},{"name":"l","type":["null",{"type":"array","items":"int"}]}]}`
	const columns = "id bigint, s text, at timestamptz, u numeric, b bytea, l jsonb"
	value := map[string]any{"id": 1, "s": "2024-01-02", "at": nil, "u": nil, "b": nil, "l": nil}
	datum, err := avro.Marshal(avro.MustParse(row), value)
	var file bytes.Buffer
	container, _ := ocf.NewEncoder(row, &file)
	if err != nil || container.Encode(value) != nil || container.Close() != nil {
		t.Fatal("cannot encode", err)
	}
	fake := srfake.New()
	defer fake.Close()
	for id, schema := range []sr.Schema{
		{Schema: row},
		{Schema: `{"type":"record","name":"k","fields":[{"name":"id","type":"int"}]}`},
		{Schema: `{"type":"record","name":"e","fields":[{"name":"before","type":"null"},{"name":"after","type":["null",` + row + `]},{"name":"op","type":"string"}]}`},
		{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
			message P { int32 id = 1; uint64 u = 2; optional bool b = 3; google.protobuf.Timestamp at = 4; google.protobuf.FloatValue f = 5; P p = 6; repeated int32 l = 7; }`},
	} {
		fake.SeedSchema(fmt.Sprint("s", id), 1, id+1, schema)
	}
	behind := func(id uint32, data string) string {
		return string(binary.BigEndian.AppendUint32([]byte{0}, id)) + data
	}
	url := "schema_registry_url=" + quote(fake.URL())
	for want, messages := range map[string]m{
		"KafkaAvroParser(): " + columns:            {file.String()},
		"KafkaAvroParser(" + url + "): " + columns: {behind(99, "unknown"), behind(1, string(datum)), behind(1, string(datum))},
		"KafkaAvroParser(" + url + ",envelope='debezium'): " + columns + "" + position + "key [id]":                               {behind(2, "\x02") + keyEnd + behind(3, "\x02"+string(datum)+"\x02c")},
		"KafkaProtobufParser(" + url + "): id bigint, u numeric, b boolean, at timestamptz, f double precision, p jsonb, l jsonb": {behind(4, "\x00\x08\x01")},
	} {
		g := newGuess(t, given{}, messages...)
		g.registryURL = fake.URL()
		expect(t, db, g, want)
	}
}

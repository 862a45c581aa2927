#!/bin/sh
# Three applications ask on one topic, and each gets its own responses on a topic of its own.
set -eu
: "${BROKERS:=localhost:9092}"

vkconf sql -q <<'SQL'
CREATE TABLE requests (kafka_key text PRIMARY KEY, app text NOT NULL, question text);
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic text NOT NULL,
    key text,
    value json
);
SQL

vkconf scheduler --create --config-schema routing
vkconf cluster --create --config-schema routing --cluster main --hosts "$BROKERS"
vkconf source --create --config-schema routing --cluster main --source requests
vkconf source --create --config-schema routing --cluster main --source responses
vkconf target --create --config-schema routing --target-table requests
vkconf target --create --config-schema routing --target-table outbox
vkconf load-spec --create --config-schema routing --load-spec json --parser KafkaJSONParser
vkconf microbatch --create --config-schema routing --microbatch requests --load-spec json \
    --target-table requests --add-source requests
# A response with no request gets a NULL topic, which the outbox refuses, and so it is rejected.
vkconf microbatch --create --config-schema routing --microbatch responses --load-spec json \
    --target-table outbox --add-source responses --after requests \
    --target-columns 'answer FILLER text' --transform "
        INSERT INTO outbox (topic, key, value)
        SELECT 'responses.' || r.app, b.kafka_key, json_build_object('question', r.question, 'answer', b.answer)
        FROM batch b LEFT JOIN requests r ON r.kafka_key = b.kafka_key
        ORDER BY b.kafka_partition, b.kafka_offset"
vkconf export --create --config-schema routing --export responses --cluster main --table outbox

# This stands in for the applications, and for the service that answers them.
vkconf sql -qAt <<SQL
SELECT KafkaExport(NULL, key, json_build_object('app', app, 'question', question)
                   USING PARAMETERS brokers='$BROKERS', topic='requests') OVER ()
FROM (VALUES ('r1', 'web', '1+1'), ('r2', 'mobile', '2+2'), ('r3', 'billing', '3+3'), ('r4', 'web', '4+4')) AS r (key, app, question);
SELECT KafkaExport(NULL, key, json_build_object('answer', answer)
                   USING PARAMETERS brokers='$BROKERS', topic='responses') OVER ()
FROM (VALUES ('r4', '8'), ('r3', '6'), ('r9', '18'), ('r2', '4'), ('r1', '2')) AS r (key, answer);
SQL

vkconf launch --config-schema routing --stop-on-eof

# What each application would now read, and the response that nobody asked for.
vkconf sql -q <<SQL
CREATE TEMP TABLE received (kafka_topic text, kafka_key text, question text, answer text);
COPY received SOURCE KafkaSource(stream='responses.web|*|-2,responses.mobile|*|-2,responses.billing|*|-2',
                                 brokers='$BROKERS', stop_on_eof=true, group_id='') PARSER KafkaJSONParser();
SELECT * FROM received ORDER BY 1, 2;
SELECT convert_from(kafka_key, 'UTF8') AS rejected, rejected_data FROM routing.stream_rejects;
SQL

#!/bin/sh
# Keeps the table customers equal to the one that Debezium captures into $TOPIC.
set -eu
: "${BROKERS:=localhost:9092}" "${TOPIC:=shop.public.customers}"

vkconf sql -c 'CREATE TABLE customers (
    id integer PRIMARY KEY,
    email text NOT NULL,
    joined date,
    notes text,
    kafka_offset bigint  -- lets a replay tell an old reject from the stored row
)'

vkconf scheduler --create --config-schema cdc
vkconf cluster --create --config-schema cdc --cluster main --hosts "$BROKERS"
vkconf source --create --config-schema cdc --cluster main --source "$TOPIC"
vkconf target --create --config-schema cdc --target-table customers
vkconf load-spec --create --config-schema cdc --load-spec debezium \
    --parser KafkaJSONParser --parser-parameters "envelope='debezium'"
# These events carry no schema, so the column list says what the number in joined counts.
vkconf microbatch --create --config-schema cdc --microbatch customers --load-spec debezium \
    --target-table customers --add-source "$TOPIC" \
    --target-columns "id, email, joined FORMAT 'epoch_days', notes, kafka_offset"

vkconf launch --config-schema cdc --stop-on-eof
vkconf sql -c 'SELECT * FROM customers ORDER BY id'

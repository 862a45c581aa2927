#!/bin/sh
# Usage: run.sh FROM TO
# Loads the messages of $TOPIC from one time up to another into the table readings.
set -eu
: "${BROKERS:=localhost:9092}" "${TOPIC:=readings}"

vkconf sql -c 'CREATE TABLE IF NOT EXISTS readings (
    sensor text, celsius numeric,
    kafka_timestamp timestamptz, kafka_partition integer, kafka_offset bigint,
    PRIMARY KEY (kafka_partition, kafka_offset)
)'

# A scheduler of its own leaves the live one's offsets alone.
vkconf scheduler --create --config-schema backfill --consumer-group-id ''
vkconf cluster --create --config-schema backfill --cluster main --hosts "$BROKERS"
vkconf source --create --config-schema backfill --cluster main --source "$TOPIC"
vkconf target --create --config-schema backfill --target-table readings
vkconf load-spec --create --config-schema backfill --load-spec json --parser KafkaJSONParser
vkconf microbatch --create --config-schema backfill --microbatch backfill --load-spec json \
    --target-table readings --add-source "$TOPIC" --rejection-table readings_rejects \
    --start "$1" --end-timestamp "$2" --write-mode ignore

vkconf launch --config-schema backfill --stop-on-eof
vkconf sql -c 'SELECT rows_loaded, rows_skipped, rows_rejected FROM backfill.stream_status'
vkconf scheduler --drop --config-schema backfill

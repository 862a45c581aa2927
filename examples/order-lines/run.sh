#!/bin/sh
# Fills orders and order_lines from the orders in $TOPIC, each of which has its lines in an array.
set -eu
: "${BROKERS:=localhost:9092}" "${TOPIC:=orders}"

vkconf sql -c 'CREATE TABLE orders (
    order_id bigint PRIMARY KEY,
    customer_id bigint NOT NULL,
    placed_at timestamptz NOT NULL
);
CREATE TABLE order_lines (
    order_id bigint REFERENCES orders,
    line integer,
    sku text NOT NULL,
    qty integer NOT NULL,
    PRIMARY KEY (order_id, line)
)'

# batch has a row for each line. explode_empty='keep' adds one for an order with no lines, whose line is NULL.
vkconf ingest --config-schema shop --brokers "$BROKERS" --topic "$TOPIC" --table order_lines --stop-on-eof \
    --parser KafkaJSONParser --parser-parameters "explode='items', explode_empty='keep'" \
    --target-columns "order_id FROM id, line FROM kafka_element, sku, qty,
        customer_id FILLER bigint FROM customer.id, placed_at FILLER timestamptz" \
    --dedupe-by event_id \
    --transform "
        INSERT INTO orders SELECT DISTINCT order_id, customer_id, placed_at FROM batch
        ON CONFLICT (order_id) DO NOTHING;
        INSERT INTO order_lines SELECT order_id, line, sku, qty FROM batch WHERE line IS NOT NULL"

vkconf sql -c 'SELECT order_id, customer_id, line, sku, qty FROM orders LEFT JOIN order_lines USING (order_id) ORDER BY 1, 3'

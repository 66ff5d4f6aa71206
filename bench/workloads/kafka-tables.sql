-- The tables of the kafka-lookup part, for both engines. Joinery ignores the tuning of the Kafka clients, which is for Flink.
CREATE TABLE orders (order_id BIGINT, user_id BIGINT, amount BIGINT, product STRING, order_time STRING, proctime AS PROCTIME()) WITH (
  'connector' = 'kafka', 'topic' = '$input', 'properties.bootstrap.servers' = '$broker', 'format' = 'json',
  'scan.startup.mode' = 'earliest-offset', 'properties.isolation.level' = 'read_committed',
  'properties.max.poll.records' = '2000', 'properties.receive.buffer.bytes' = '-1'
);
CREATE TABLE users (id BIGINT PRIMARY KEY NOT ENFORCED, user_name STRING, age BIGINT, city STRING) WITH (
  'connector' = 'jdbc', 'table-name' = 'users', $database,
  $cache
);
CREATE TABLE enriched (
  order_id BIGINT, user_id BIGINT, amount BIGINT, product STRING, order_time STRING, user_name STRING, age BIGINT, city STRING
) WITH (
  'connector' = 'kafka', 'topic' = '$output', 'properties.bootstrap.servers' = '$broker',
  'key.format' = 'json', 'key.fields' = 'order_id', 'value.format' = 'json', 'sink.delivery-guarantee' = 'at-least-once',
  'properties.batch.size' = '524288', 'properties.linger.ms' = '20', 'properties.send.buffer.bytes' = '-1'
);

-- Orders arrive over HTTP and are joined to the users in MySQL; the totals go to Kafka.

CREATE TABLE orders (order_id BIGINT, user_id INT, amount DECIMAL(10, 2), pt AS PROCTIME())
WITH ('connector' = 'http');

-- The columns and the key are read from MySQL.
CREATE TABLE users WITH (
  'connector' = 'jdbc', 'url' = '${SHOP_URL}', 'table-name' = 'users',
  'username' = '${SHOP_USER}', 'password' = '${JOINERY_SECRET_DB}', 'refresh-interval' = '1 s'
);

-- A lookup join: each order keeps its user as they were when it arrived.
CREATE VIEW enriched AS
SELECT o.order_id, o.amount, u.user_name
FROM orders o LEFT JOIN users FOR SYSTEM_TIME AS OF o.pt AS u ON o.user_id = u.id;

-- A live join: when a user moves, the totals are retracted and corrected.
CREATE VIEW by_city AS
SELECT u.city, SUM(o.amount) AS total
FROM orders o JOIN users u ON o.user_id = u.id
GROUP BY u.city;

CREATE TABLE totals (city STRING, total DECIMAL(38, 2), PRIMARY KEY (city) NOT ENFORCED) WITH (
  'connector' = 'upsert-kafka', 'topic' = 'totals', 'properties.bootstrap.servers' = '${KAFKA_BROKERS}',
  'key.format' = 'json', 'value.format' = 'json'
);
INSERT INTO totals SELECT * FROM by_city;

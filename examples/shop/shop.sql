-- Orders arrive over HTTP and are joined to the users in a CSV file.

CREATE TABLE orders (order_id BIGINT, user_id INT, amount DECIMAL(10, 2), pt AS PROCTIME())
WITH ('connector' = 'http');

CREATE TABLE users (id INT, user_name STRING, age INT, city STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'users.csv', 'format' = 'csv', 'refresh-interval' = '1 s');

-- A lookup join: each order keeps its user as they were when it arrived.
CREATE VIEW enriched AS
SELECT o.order_id, o.amount, u.user_name
FROM orders o LEFT JOIN users FOR SYSTEM_TIME AS OF o.pt AS u ON o.user_id = u.id;

-- A live join: when a user moves, the totals are retracted and corrected.
CREATE VIEW by_city AS
SELECT u.city, SUM(o.amount) AS total
FROM orders o JOIN users u ON o.user_id = u.id
GROUP BY u.city;

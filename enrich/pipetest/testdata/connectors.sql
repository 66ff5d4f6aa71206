-- Every connector, with its options in variables that no test needs to set.
CREATE TABLE events (id INT, name STRING, pt AS PROCTIME());

CREATE TABLE copied WITH (
  'connector' = 'jdbc', 'url' = '${URL}', 'username' = '${ACCOUNT}', 'password' = '${PASSWORD}', 'table-name' = 'users',
  'exclude-columns' = 'users\.pin', 'refresh-interval' = '${EVERY}', 'max-staleness' = '1 min'
);
CREATE TABLE partial (name STRING, age BIGINT, PRIMARY KEY (name) NOT ENFORCED) WITH (
  'connector' = 'jdbc', 'url' = 'jdbc:mysql://${HOST}:${PORT}/shop', 'username' = 'u', 'table-name' = 'users',
  'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.max-rows' = '100'
);
CREATE TABLE followed (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'mysql-cdc', 'hostname' = '${HOST}', 'port' = '${PORT}', 'username' = 'u', 'database-name' = '${DB}', 'table-name' = 'users'
);
CREATE TABLE followed_partly (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'mysql-cdc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 'users',
  'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.max-rows' = '100'
);
CREATE TABLE cached (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ('connector' = 'redis', 'url' = '${REDIS}');
CREATE TABLE compacted (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'upsert-kafka', 'topic' = '${TOPIC}', 'properties.bootstrap.servers' = '${BROKERS}', 'key.format' = 'json', 'value.format' = 'json',
  'properties.security.protocol' = '${PROTOCOL}', 'properties.sasl.mechanism' = '${MECHANISM}', 'properties.sasl.jaas.config' = '${JAAS}'
);
CREATE TABLE filed (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ('connector' = 'filesystem', 'path' = '${FILE:-people.csv}');

CREATE VIEW looked_up AS
SELECT e.id, a.name AS copied, b.age AS partial, c.name AS followed, d.name AS followed_partly, f.name AS cached, g.name AS compacted, h.name AS filed
FROM events e
LEFT JOIN copied FOR SYSTEM_TIME AS OF e.pt AS a ON a.id = e.id
LEFT JOIN partial FOR SYSTEM_TIME AS OF e.pt AS b ON b.name = e.name
LEFT JOIN followed FOR SYSTEM_TIME AS OF e.pt AS c ON c.id = e.id
LEFT JOIN followed_partly FOR SYSTEM_TIME AS OF e.pt AS d ON d.id = e.id
LEFT JOIN cached FOR SYSTEM_TIME AS OF e.pt AS f ON f.id = e.id
LEFT JOIN compacted FOR SYSTEM_TIME AS OF e.pt AS g ON g.id = e.id
LEFT JOIN filed FOR SYSTEM_TIME AS OF e.pt AS h ON h.id = e.id;

CREATE TABLE logged (id INT) WITH (
  'connector' = 'kafka', 'topic' = 'in', 'properties.bootstrap.servers' = '${BROKERS}', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset'
);
CREATE TABLE captured (id INT) WITH (
  'connector' = 'kafka', 'topic' = 'cdc', 'properties.bootstrap.servers' = '${BROKERS}', 'format' = 'debezium-json', 'scan.startup.mode' = 'earliest-offset'
);
CREATE TABLE typed (id INT) WITH ('connector' = 'socket', 'hostname' = '${HOST}', 'port' = '${PORT}');
CREATE TABLE generated (id INT) WITH ('connector' = 'datagen', 'rows-per-second' = '${RATE}');
CREATE VIEW all_ids AS
SELECT id FROM logged UNION ALL SELECT id FROM captured UNION ALL SELECT id FROM typed UNION ALL SELECT id FROM generated;

CREATE VIEW counts AS SELECT name, COUNT(*) AS n FROM events GROUP BY name;
CREATE TABLE report WITH ('connector' = 'jdbc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 'report');
INSERT INTO report (name, n) SELECT * FROM counts;
CREATE TABLE audit (id INT) WITH ('connector' = 'jdbc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 'audit');
INSERT INTO audit SELECT id FROM events;
CREATE TABLE produced (id INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'properties.bootstrap.servers' = '${BROKERS}', 'format' = 'json');
INSERT INTO produced SELECT id FROM events;
CREATE TABLE written (name STRING, n BIGINT) WITH ('connector' = 'filesystem', 'path' = '${OUT}');
INSERT INTO written SELECT * FROM counts;
CREATE TABLE printed (name STRING, n BIGINT) WITH ('connector' = 'print');
INSERT INTO printed SELECT * FROM counts;

CREATE MONITOR store WITH (
  'connector' = 'mysql-cdc', 'tables' = 'stock', 'url' = '${URL}', 'username' = 'u', 'exclude-columns' = 'stock\.cost',
  'topic' = 'shared', 'properties.bootstrap.servers' = '${BROKERS}'
);

-- Each line from the socket is a user's id.
CREATE TABLE ids (id INT)
WITH ('connector' = 'socket', 'hostname' = '${SOCKET_HOST}', 'port' = '${SOCKET_PORT}', 'format' = 'csv');

-- A table that is read once never changes, so the join only ever adds rows.
CREATE TABLE source5 WITH (
  'connector' = 'jdbc', 'table-name' = 'source5', 'refresh-interval' = 'never',
  'url' = '${SHOP_URL}', 'username' = '${SHOP_USER}', 'password' = '${JOINERY_SECRET_DB}'
);

CREATE TABLE printed (id INT, user_name STRING, age INT) WITH ('connector' = 'print');

INSERT INTO printed
SELECT i.id, s.user_name, s.age FROM ids i JOIN source5 s ON i.id = s.id;

-- Every table whose whole name matches, now or later, is upserted to a topic of its own.
CREATE MONITOR store WITH (
  'tables' = 'stock_.*', 'refresh-interval' = '5 s',
  'url' = '${SHOP_URL}', 'username' = '${SHOP_USER}', 'password' = '${JOINERY_SECRET_DB}',
  'topic' = '${TOPIC_PREFIX}.{table}', 'properties.bootstrap.servers' = '${KAFKA_BROKERS}'
);

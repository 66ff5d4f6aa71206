CREATE TABLE events (
  event_type INT,
  ts TIMESTAMP(3),
  person ROW<id BIGINT, name STRING, email STRING, credit_card STRING, city STRING, state STRING, extra STRING>,
  auction ROW<id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT,
    expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING>,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, extra STRING>,
  pt AS PROCTIME(),
  WATERMARK FOR ts AS ts - INTERVAL '40' SECOND
)

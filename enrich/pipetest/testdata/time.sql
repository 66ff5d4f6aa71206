CREATE TABLE clicks (page STRING, pt AS PROCTIME()) WITH ('retention' = '${KEEP:-1 d}');

CREATE VIEW per_minute AS
SELECT window_start, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(pt), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;

CREATE TABLE busy (ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
CREATE TABLE quiet (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('scan.watermark.idle-timeout' = '5 min');
CREATE TABLE quiet_topic (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH (
  'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = 'k:1', 'format' = 'json',
  'scan.startup.mode' = 'earliest-offset', 'scan.watermark.idle-timeout' = '10 min'
);
CREATE VIEW merged AS SELECT ts FROM busy UNION ALL SELECT ts FROM quiet UNION ALL SELECT ts FROM quiet_topic;
CREATE VIEW per_hour AS
SELECT window_start, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE merged, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end;

CREATE TABLE bounded (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen', 'number-of-rows' = '5');
CREATE VIEW per_day AS
SELECT window_start, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE bounded, DESCRIPTOR(ts), INTERVAL '1' DAY)) GROUP BY window_start, window_end;

SET 'table.exec.state.ttl' = '1 h';
CREATE VIEW recent AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;
CREATE VIEW recent_minutes AS SELECT n, COUNT(*) AS minutes FROM per_minute GROUP BY n;

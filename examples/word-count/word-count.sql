CREATE TABLE ticks (frequency INT) WITH (
  'connector' = 'datagen', 'rows-per-second' = '1', 'fields.frequency.min' = '1', 'fields.frequency.max' = '1'
);

-- ("Hello", 1), once a second.
CREATE VIEW words AS SELECT 'Hello' AS word, frequency FROM ticks;

CREATE VIEW counts AS SELECT word, SUM(frequency) AS frequency FROM words GROUP BY word;

CREATE TABLE printed (word STRING, frequency BIGINT) WITH ('connector' = 'print', 'format' = 'tuple');
INSERT INTO printed SELECT * FROM counts;

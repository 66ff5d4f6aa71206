-- A is a member if Redis has the key member:A.
CREATE TABLE members (letter STRING, PRIMARY KEY (letter) NOT ENFORCED)
WITH ('connector' = 'redis', 'url' = '${REDIS_URL}', 'key-prefix' = 'member:');

CREATE TABLE letters (letter STRING);

CREATE VIEW marked AS
SELECT l.letter, m.letter IS NOT NULL AS is_member
FROM letters l LEFT JOIN members FOR SYSTEM_TIME AS OF PROCTIME() AS m ON l.letter = m.letter;

CREATE TABLE printed (letter STRING, is_member BOOLEAN) WITH ('connector' = 'print');
INSERT INTO printed SELECT * FROM marked;

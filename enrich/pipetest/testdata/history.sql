SET 'table.local-time-zone' = '${ZONE}';
SET 'table.exec.state.ttl' = '${TTL}';

CREATE TABLE sales (item INT, pt AS PROCTIME());
CREATE TABLE prices (id INT, price INT, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'jdbc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 'prices');

CREATE VIEW revenue AS
SELECT DATE_FORMAT(s.pt, 'HH') AS at_hour, SUM(p.price) AS total
FROM sales s JOIN prices FOR SYSTEM_TIME AS OF s.pt AS p ON s.item = p.id GROUP BY DATE_FORMAT(s.pt, 'HH');

CREATE TABLE report (at_hour STRING, total INT, PRIMARY KEY (at_hour) NOT ENFORCED)
WITH ('connector' = 'jdbc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 'report');
INSERT INTO report SELECT at_hour, total FROM revenue;

-- This table has no key, and its rows may repeat.
CREATE TABLE project WITH (
  'connector' = 'jdbc', 'refresh-interval' = '1 s',
  'query' = 'select project_fid, cast(project_info_type as CHAR) as type from project',
  'url' = '${SHOP_URL}', 'username' = '${SHOP_USER}', 'password' = '${JOINERY_SECRET_DB}'
);

CREATE TABLE t_project WITH (
  'connector' = 'jdbc', 'refresh-interval' = '1 s',
  'query' = 'select fid, project_name from t_project',
  'url' = '${SHOP_URL}', 'username' = '${SHOP_USER}', 'password' = '${JOINERY_SECRET_DB}'
);

-- mapToString sorts the collected types, and repeats each as often as it occurs.
CREATE VIEW project_types AS
SELECT id, mapToString(COLLECT(type)) AS type
FROM (SELECT project_fid AS id, type FROM project)
GROUP BY id;

CREATE VIEW summary AS
SELECT t.id, p.project_name, t.type FROM project_types t INNER JOIN t_project p ON t.id = p.fid;

CREATE TABLE report (id STRING, project_name STRING, type STRING)
WITH ('connector' = 'filesystem', 'path' = 'report.csv', 'format' = 'csv');
INSERT INTO report SELECT * FROM summary;

DESCRIBE summary;
SELECT * FROM summary ORDER BY id;

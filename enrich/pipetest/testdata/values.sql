CREATE TABLE things (
  id INT, note STRING, price DECIMAL(6, 2), ratio DOUBLE, fine BOOLEAN, seen TIMESTAMP(3), bits BYTES,
  tags ARRAY<STRING>, part ROW<cost DECIMAL(6, 2)>, PRIMARY KEY (id) NOT ENFORCED
);
INSERT INTO things (id) VALUES (100);
CREATE VIEW shares AS SELECT id, 10 / id AS share FROM things;

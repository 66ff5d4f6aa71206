-- Every type, and names that collide with each other, with the API's own or with a language's.
CREATE TABLE all_types (
  id BIGINT, yes BOOLEAN, tiny TINYINT, small SMALLINT, whole INT, single FLOAT, wide DOUBLE, price DECIMAL(38, 2),
  code CHAR(2), note STRING, blob BYTES, born DATE, alarm TIME, seen TIMESTAMP(3), sent TIMESTAMP_LTZ(3),
  grid ARRAY<ARRAY<INT>>, tally MULTISET<STRING>, by_id MAP<INT, ROW<n BIGINT>>,
  items ARRAY<ROW<sku STRING NOT NULL, size ROW<w INT, h INT>>>, address ROW<city STRING>,
  doubled AS id * 2, PRIMARY KEY (id) NOT ENFORCED);
CREATE VIEW derived AS SELECT id, id + 1, INTERVAL '1' DAY AS pause, address FROM all_types;

CREATE TABLE keywords (`class` STRING, `from` STRING, `type` STRING, `import` INT, `self` INT, `2nd` INT, `unit price` INT);
CREATE TABLE `order` (id INT);
CREATE TABLE orders (id INT);
CREATE TABLE orders_ (id INT);
CREATE TABLE orders_page (id INT);
CREATE TABLE read_orders_params (id INT);
CREATE TABLE clients (id INT);
CREATE TABLE events (id INT);
CREATE TABLE lists (id INT);
CREATE TABLE problems (id INT);
CREATE TABLE `string` (id INT);
CREATE TABLE `shop.users` (id INT);
CREATE TABLE `2024` (id INT);
CREATE TABLE `a/b {c} 5 */ "d"` (id INT);
CREATE TABLE `注文` (id INT);
CREATE TABLE `größe` (user_id INT, userId INT, `名前` STRING, `住所` STRING, `$ref` STRING, `-` INT);

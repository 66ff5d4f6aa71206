-- +goose Up
CREATE TABLE stock_oslo (id INT NOT NULL PRIMARY KEY, units INT);
CREATE TABLE prices (id INT NOT NULL PRIMARY KEY, price DECIMAL(8, 2));
INSERT INTO stock_oslo VALUES (1, 40), (2, 15), (3, 8);
INSERT INTO prices VALUES (1, 9.50);

-- +goose Down
DROP TABLE IF EXISTS stock_oslo, stock_rome, prices;

-- +goose Up
CREATE TABLE source5 (id INT NOT NULL PRIMARY KEY, user_name VARCHAR(64), age INT) CHARACTER SET utf8mb4;
INSERT INTO source5 VALUES (1, 'Ann', 34), (2, 'Bob', NULL), (3, '小明', 19);

-- +goose Down
DROP TABLE source5;

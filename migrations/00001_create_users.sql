-- +goose Up
CREATE TABLE users (
  id        INT         NOT NULL PRIMARY KEY,
  user_name VARCHAR(64) NOT NULL,
  age       INT,
  city      VARCHAR(64) NOT NULL
) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;

-- +goose Down
DROP TABLE users;

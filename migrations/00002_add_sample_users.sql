-- +goose Up
INSERT INTO users (id, user_name, age, city) VALUES
  (1, 'Ann', 34, 'Oslo'),
  (2, 'Bob', 27, 'Rome'),
  (3, 'Cy', 45, 'Oslo'),
  (4, 'Dee', 19, 'Kyoto');

-- +goose Down
DELETE FROM users WHERE id BETWEEN 1 AND 4;

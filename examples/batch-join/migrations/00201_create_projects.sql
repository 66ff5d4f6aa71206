-- +goose Up
CREATE TABLE t_project (fid VARCHAR(32) NOT NULL PRIMARY KEY, project_name VARCHAR(64)) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE project (project_fid VARCHAR(32), project_info_type INT) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
INSERT INTO t_project VALUES ('a', 'Harbour'), ('b', 'Library'), ('c', 'Stadium');
INSERT INTO project VALUES ('a', 3), ('a', 1), ('a', 3), ('b', 2), ('z', 5);

-- +goose Down
DROP TABLE project, t_project;

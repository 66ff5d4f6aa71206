CREATE TABLE later (id INT, PRIMARY KEY (id) NOT ENFORCED);
CREATE VIEW priced AS SELECT t.id, t.price FROM things t JOIN later l ON t.id = l.id;

-- The functions domain_of and weighted_mean are in main.go.
CREATE TABLE ratings (email STRING, stars INT, orders INT, PRIMARY KEY (email) NOT ENFORCED);

CREATE VIEW by_domain AS
SELECT domain_of(email) AS site, weighted_mean(stars, orders) AS stars FROM ratings GROUP BY domain_of(email);

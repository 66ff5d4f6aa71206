-- The average winning price in each category.
SELECT category, AVG(winning) AS average
FROM (
  SELECT a.category, MAX(b.price) AS winning
  FROM auctions AS a JOIN bids AS b ON b.auction = a.id
  WHERE b.ts BETWEEN a.ts AND a.expires
  GROUP BY a.id, a.category
) AS won
GROUP BY category

-- Each seller's average winning price over their last ten auctions.
-- Adapted: a Top-10 and a GROUP BY stand for a moving average, since Flink has no OVER on rows that are updated.
SELECT seller, AVG(winning) AS average
FROM (
  SELECT seller, winning, ROW_NUMBER() OVER (PARTITION BY seller ORDER BY id DESC) AS recency
  FROM (
    SELECT a.id, a.seller, MAX(b.price) AS winning
    FROM auctions AS a JOIN bids AS b ON b.auction = a.id
    WHERE b.ts BETWEEN a.ts AND a.expires
    GROUP BY a.id, a.seller
  ) AS won
) AS ranked
WHERE recency <= 10
GROUP BY seller

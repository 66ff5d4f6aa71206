-- Each auction's ten highest bids, with their places. The earlier bid wins a tie.
SELECT auction, bidder, price, channel, url, ts, extra, place
FROM (
  SELECT auction, bidder, price, channel, url, ts, extra, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, ts) AS place
  FROM bids
) AS ranked
WHERE place <= 10

-- Each bidder's last bid on each auction.
SELECT auction, bidder, price, channel, url, ts, extra
FROM (
  SELECT auction, bidder, price, channel, url, ts, extra, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS recency
  FROM bids
) AS ranked
WHERE recency = 1
